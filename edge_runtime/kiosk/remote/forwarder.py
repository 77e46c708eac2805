"""The thread that empties the outbox and fetches reports."""

import threading
import time
from contextlib import suppress
from dataclasses import replace

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.exports import fhir
from edge_runtime.kiosk.logs import log, log_fault
from edge_runtime.kiosk.remote import reports
from edge_runtime.kiosk.remote.link import Link
from edge_runtime.kiosk.remote.sending import send_bundle
from edge_runtime.kiosk.remote.transport import LinkError
from edge_runtime.kiosk.station import Station
from edge_runtime.kiosk.store import answers, cases, documents, outbox

_CASES_A_QUERY = 20
# In multiples of the polling interval.
_FIRST_PAUSE, _LONGEST_PAUSE, _ANSWERED_EVERY, _LONGEST_SENDING = 1 / 12, 10, 15, 2


class _Backoff:
    """Pauses that double. They run on the monotonic clock, and a restart ends them."""

    def __init__(self, interval: float) -> None:
        self._pause, self._longest = _FIRST_PAUSE * interval, _LONGEST_PAUSE * interval
        self.until = 0.0
        self.was_down = False

    def fail(self, is_down: bool = False) -> None:
        self.was_down = is_down
        self.until = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, self._longest)


class Forwarder:
    def __init__(self, station: Station) -> None:
        self._station, self._store = station, station.store
        self._link = Link(station.settings)
        self._interval = station.settings.fhir_poll_seconds
        self._backoffs: dict[str, _Backoff] = {}
        self._next_poll = self._next_full_poll = 0.0
        self._is_stopped = False
        self._logged: dict[str, str] = {}
        self._thread = threading.Thread(target=self._run, name="outbox", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A request under way is left to its fate, since sending it again is harmless."""
        self._is_stopped = True
        self._station.has_mail.set()
        self._thread.join(1)

    def _run(self) -> None:
        with suppress(RefusedError):  # A restart often follows a change of the settings.
            outbox.try_again(self._store)
        while not self._is_stopped:
            self._station.has_mail.clear()
            for step in (self._send_due, self._fetch_reports):
                try:
                    step()
                except Exception as error:
                    log_fault("The outbox failed", error)
            self._station.has_mail.wait(_FIRST_PAUSE * self._interval)

    def _send_due(self) -> None:
        """The list is read again after each case, so that a new urgent one goes next."""
        ends = time.monotonic() + _LONGEST_SENDING * self._interval
        while not self._is_stopped and time.monotonic() < ends:
            unsent = outbox.unsent(self._store)
            self._backoffs = {n: self._backoffs.get(n) or _Backoff(self._interval) for n in unsent}
            due = [n for n, backoff in self._backoffs.items() if backoff.until <= time.monotonic()]
            if not due or not self._send(due[0]):
                return

    def _send(self, number: str) -> bool:
        """Whether the link is worth trying for the next case."""
        try:
            case = cases.get(self._store, number)
            entry, wording = outbox.entry(self._store, number), self._station.wording
            earlier = entry["requests"].split() if entry else []
            request = send_bundle(self._link, fhir.bundle(self._store, case, wording), earlier)
        except LinkError as error:
            self._backoffs[number].fail(error.is_down)
            outbox.mark_failed(self._store, number, str(error), error.reason, error.is_refusal)
            if error.is_refusal:
                log.warning("Sending: the server refused case %s with %s", number, error)
            else:
                self._note("Sending", str(error))
            return not error.is_down
        except Exception as error:  # One case that cannot be packed must not stop the others.
            self._backoffs[number].fail()
            outbox.mark_failed(self._store, number, "unpacked")
            log_fault("A bundle could not be made", error)
            return True
        outbox.mark_sent(self._store, case, request)
        self._note("Sending", "")
        # The link is up, so the cases that waited only for it need wait no longer.
        self._backoffs = {n: pause for n, pause in self._backoffs.items() if not pause.was_down}
        return True

    def _fetch_reports(self) -> None:
        now = time.monotonic()
        if now < self._next_poll or self._is_stopped:
            return
        self._next_poll, is_full = now + self._interval, now >= self._next_full_poll
        numbers = outbox.awaiting_reports(self._store, answered_too=is_full)
        ids, problem = list(numbers), ""
        for start in range(0, len(ids), _CASES_A_QUERY):
            try:
                for report in self._link.reports(ids[start : start + _CASES_A_QUERY]):
                    for request in numbers.keys() & reports.request_ids(report):
                        problem = self._file(numbers[request], report) or problem
            except LinkError as error:
                problem = str(error)
                if error.is_down:
                    break
        if is_full and not problem:
            self._next_full_poll = now + _ANSWERED_EVERY * self._interval
        self._station.fetch_problem = problem
        self._note("Fetching reports", problem)

    def _file(self, number: str, report: fhir.Json) -> str:
        """Gives why one of its files could not be fetched. The answer does not wait for those."""
        answer = reports.as_answer(report, self._station.diagnoses, self._store.clock.now())
        with suppress(RefusedError):  # Deleted meanwhile, or no room: the next poll tries again.
            if answer and answer.report not in fhir.own_report_ids(cases.get(self._store, number)):
                is_malignant = answer.diagnosis in self._station.malignant
                answers.record_report(self._store, number, replace(answer, malignant=is_malignant))
                try:
                    for attachment in reports.attachments(report):
                        self._keep(number, attachment)
                except LinkError as error:
                    return str(error)
        return ""

    def _keep(self, number: str, attachment: reports.Attachment) -> None:
        key, _, media_type, content, binary_id = attachment
        if not documents.find(self._store, number, key):
            content = content or self._link.binary(binary_id, media_type)
            documents.keep(self._store, number, key, documents.Document(media_type, content))

    def _note(self, task: str, problem: str) -> None:
        """Log a change, and not every failure of a long outage."""
        if self._logged.get(task, "") != problem:
            cause = self._station.wording["link"].get(problem, problem)
            log.warning("%s: %s", task, f"{cause}; trying again" if problem else "works again")
            self._logged[task] = problem
