"""The kiosk's speed, against a real `edge-derm serve` on loopback."""

import http.client
import io
import json
import os
import random
import secrets
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer

from benchmarks.photos import photos_in
from benchmarks.studies.timing import milliseconds_each
from edge_runtime import Classifier
from edge_runtime.errors import CheckFailedError
from edge_runtime.kiosk.administration import prepare
from edge_runtime.model_file.store import DEFAULT_MODEL

_USER, _PASSWORD = "benchmark", secrets.token_urlsafe()
_DETAILS = {"consent": "true", "contact": "-", "age": "50", "sex": "other", "site": "back"}
_FORM = "multipart/form-data; boundary=edge-derm-benchmark"
_CLIENTS = 20
_FEW_CASES = 100


class Client:
    """One kept-alive connection. `http.client` adds the least time of its own."""

    def __init__(self, port: int) -> None:
        self._line = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
        self._headers: dict[str, str] = {}

    def request(self, path: str, body: bytes | None = None, kind: str = "image/jpeg") -> bytes:
        headers = self._headers | ({"Content-Type": kind} if body else {})
        self._line.request("GET" if body is None else "POST", path, body, headers)
        reply = self._line.getresponse()
        content = reply.read()
        if reply.status >= 300:
            raise CheckFailedError(f"{path} answered {reply.status}: {content[:200]!r}")
        return content

    def json(self, path: str, body: bytes | None = None, kind: str = _FORM) -> Any:
        return json.loads(self.request(path, body, kind))

    def submit(self, photo: bytes) -> str:
        form = _form(photo, reference=secrets.token_hex(6), **_DETAILS)
        return str(self.json("/api/cases", form)["number"])

    def logged_in(self) -> "Client":
        login = json.dumps({"name": _USER, "password": _PASSWORD}).encode()
        token = self.json("/api/login", login, "application/json")["token"]
        self._headers["Authorization"] = f"Bearer {token}"
        return self

    def reconnect(self) -> None:
        """The server closes a connection that was idle for a few seconds."""
        self._line.close()


def kiosk(
    photos: Annotated[Path, typer.Option(help="A folder of dermoscopic photos.")] = Path(
        "examples"
    ),
    model: Annotated[str, typer.Option(help="A name or a .tflite file.")] = DEFAULT_MODEL,
    threads: Annotated[int, typer.Option(min=1)] = 1,
    rounds: Annotated[int, typer.Option(min=1)] = 15,
    requests: Annotated[int, typer.Option(min=10, help="From each of 20 clients.")] = 200,
    cases: Annotated[int, typer.Option(min=_FEW_CASES, help="In the long queue.")] = 100_000,
    only: Annotated[
        list[str] | None, typer.Option(metavar="predict|load|shap|queue", help="May repeat.")
    ] = None,
) -> None:
    """Time the kiosk's API, 20 clients at once, intake beside SHAP, and a long queue."""
    prepare()
    contents = [path.read_bytes() for path in photos_in(photos)[:28]]
    server = partial(serving, "--model", model, "--threads", str(threads))
    parts: dict[str, Callable[[], None]] = {
        "predict": lambda: _predict(server, Classifier(model, threads=threads), contents, rounds),
        "load": lambda: _load(server, contents, requests),
        "shap": lambda: _shap(server, contents, rounds),
        "queue": lambda: _queue(server, contents[0], cases, rounds),
    }
    if unknown := set(only or ()) - parts.keys():
        raise typer.BadParameter(f"{min(unknown)} is none of {', '.join(parts)}")
    for name in only or parts:
        parts[name]()


@contextmanager
def serving(*options: str, fill: Callable[[Any], None] | None = None) -> Iterator[tuple[int, int]]:
    """A server on a new store. Yields its port and its process id."""
    from edge_runtime.kiosk.store import accounts
    from edge_runtime.kiosk.store.database import Store

    with tempfile.TemporaryDirectory() as folder:
        with closing(Store(Path(folder))) as store:
            accounts.add_user(store, _USER, "clinician", _PASSWORD)
            if fill:
                fill(store)
        command = [sys.executable, "-m", "edge_runtime", "serve", "--port", "0", "--store", folder]
        command += ["--rate", "1000000", *options]
        output: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, text=True, **output) as server:
            try:
                assert server.stdout is not None
                if not (first := server.stdout.readline()).startswith("Kiosk: "):
                    raise CheckFailedError(f"the server did not start: {first.strip()}")
                yield int(first.rpartition(":")[2].strip("/\n")), server.pid
            finally:
                server.terminate()


def _form(photo: bytes, **fields: str) -> bytes:
    start = f"--{_FORM.partition('=')[2]}"
    part = f"{start}\r\nContent-Disposition: form-data; name="
    head = "".join(f'{part}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
    head += f'{part}"photos"; filename="photo"\r\n\r\n'
    return head.encode() + photo + f"\r\n{start}--\r\n".encode()


def _predict(serving: Any, classifier: Classifier, contents: list[bytes], rounds: int) -> None:
    forms = {content: _form(content) for content in contents}
    with serving() as (port, _):
        client = Client(port)
        contenders: dict[str, Callable[[bytes], object]] = {
            "Python call": classifier.predict,
            "API, raw body": lambda content: client.request("/api/predict", content),
            "API, form": lambda content: client.request("/api/predict", forms[content], _FORM),
        }
        # Few photos a round for a slow model, or the idle connection would be closed.
        count = max(1, min(28, int(1000 / classifier.predict(contents[0]).timing_ms.total)))
        times = milliseconds_each(contenders, (contents * count)[:count], rounds)
    kilobytes = statistics.mean(map(len, contents)) / 1000
    allowed = 1.5 * times["Python call"] + 2
    print(f"/api/predict, {kilobytes:,.0f} kB a photo; 1.5x the call plus 2 ms is {allowed:.2f} ms")
    for name, ms in times.items():
        print(f"  {name:<16}{ms:8.2f} ms", flush=True)


def _load(serving: Any, contents: list[bytes], requests: int) -> None:
    def one_client(port: int, _: int) -> list[float | None]:
        client, times = Client(port), list[float | None]()
        for index in range(requests // 10):
            photo = random.choice(contents)
            call = client.submit if index % 2 else partial(client.request, "/api/predict")
            try:
                times.append(_milliseconds(partial(call, photo)))
            except (CheckFailedError, OSError, http.client.HTTPException):
                times.append(None)
                client.reconnect()
        return times

    results, memory = [], []
    with serving() as (port, pid), ThreadPoolExecutor(_CLIENTS) as pool:
        Client(port).request("/api/health")
        started = perf_counter()
        for _ in range(10):
            results += [
                ms for own in pool.map(partial(one_client, port), range(_CLIENTS)) for ms in own
            ]
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            memory.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
        seconds = perf_counter() - started
    answered = [ms for ms in results if ms is not None]
    print(f"{_CLIENTS} clients, {len(results):,} requests, predictions and new cases in turn")
    print(
        f"  {results.count(None)} errors, {len(answered) / seconds:.0f} a second\n"
        f"  {_spread(answered)}"
    )
    print("  server's MB after each tenth:", *(f"{mb:.0f}" for mb in memory), flush=True)


def _shap(serving: Any, contents: list[bytes], rounds: int) -> None:
    times: dict[str, list[float]] = {"alone": [], "beside SHAP": []}
    jobs = []
    with serving() as (port, _):
        client = Client(port).logged_in()
        one_case = partial(_milliseconds, lambda: client.submit(random.choice(contents)))
        for _ in range(min(rounds, 5)):
            times["alone"] += [one_case() for _ in range(30)]
            job = f"/api/cases/{client.submit(contents[0])}/photos/1/shap"
            started, state = perf_counter(), client.json(job, b"")["state"]
            while state == "running":
                times["beside SHAP"].append(one_case())
                state = client.json(job)["state"]
            if state != "done":
                raise CheckFailedError("the SHAP job failed")
            jobs.append(perf_counter() - started)
    print("A new case; the SHAP jobs took", *(f"{seconds:.1f}" for seconds in jobs), "s")
    for name, each in times.items():
        print(f"  {name:<12}{len(each):5} cases, {_spread(each)}", flush=True)


def _queue(serving: Any, photo: bytes, most: int, rounds: int) -> None:
    pages = {
        "queue": "",
        "one level": "?level=review",
        "overdue": "?overdue=1",
        "find one": "?q=P-0000042&status=all",
        "find all": "?q=P",
        "find 1,000": "?q=P-0000",
    }
    with ExitStack() as stack:
        fills = {count: partial(_fill, photo, count) for count in (_FEW_CASES, most)}
        ports = {count: stack.enter_context(serving(fill=fill))[0] for count, fill in fills.items()}
        clients = {str(count): Client(port).logged_in() for count, port in ports.items()}
        print(f"The queue page with {_FEW_CASES} and with {most:,} waiting cases")
        for name, query in pages.items():
            contenders = {count: client.request for count, client in clients.items()}
            times = [*milliseconds_each(contenders, [f"/staff/queue{query}"] * 8, rounds).values()]
            few, many = times[0], times[-1]
            print(f"  {name:<12}{few:7.2f} ms{many:7.2f} ms{many / few:6.2f}x", flush=True)


def _fill(photo: bytes, count: int, store: Any) -> None:
    """Ten days' cases. Only those that can reach a timed page need a real thumbnail."""
    from edge_runtime.kiosk import forms, records, uploads
    from edge_runtime.kiosk.store import audit, cases

    chance, now, thumbnail = (
        random.Random(0),
        store.clock.now(),
        uploads.cleaned(io.BytesIO(photo))[2],
    )
    probabilities = dict.fromkeys(("akiec", "bcc", "bkl", "df", "mel", "nv", "vasc"), 1 / 7)
    with store.writing() as db:
        for index in range(count):
            level: Any = chance.choice(("urgent", "review", "routine"))
            given = {"reference": f"P-{index:07}", "contact": str(chance.randrange(10**10))}
            details = forms.Details.model_validate(_DETAILS | given)
            assessment = records.Assessment(level, [], "lite", "0", "nv", probabilities, 0.4)
            new = records.NewPhoto(records.Photo(600, 450), b"", thumbnail if index < 2000 else b"")
            received = now - 864_000 * (1 - index / count)
            number = cases.insert(db, received, details, assessment, [new], secrets.token_hex(32))
            audit.add(store, db, _USER, "create", number)


def _milliseconds(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return 1000 * (perf_counter() - started)


def _spread(times: Sequence[float]) -> str:
    ordered = sorted(times) or [float("nan")]
    median, slow = statistics.median(ordered), ordered[int(0.95 * len(ordered))]
    return f"median {median:.1f} ms, 95% within {slow:.1f} ms, slowest {ordered[-1]:.1f} ms"
