"""SHAP on request. It runs in a process of its own at low priority, so it never holds up intake."""

import base64
import json
import queue
import subprocess
import sys
import threading
from typing import Any

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.logs import log_fault
from edge_runtime.kiosk.model import Model
from edge_runtime.kiosk.records import Case
from edge_runtime.kiosk.store import cases
from edge_runtime.kiosk.store.database import Store
from edge_runtime.support.extras import has_extra

Job = tuple[str, int]
"""A case's number, and a photo's position in it."""

_MAX_JOBS = 12
_JOB_SECONDS = 1800
_IDLE_SECONDS = 300  # Then the process ends, and gives its memory back.


class Explainer:
    def __init__(self, store: Store, model: Model) -> None:
        self._store, self._model = store, model
        self._jobs: queue.SimpleQueue[tuple[Job, str] | None] = queue.SimpleQueue()
        self._pending: set[Job] = set()
        self._failed: set[Job] = set()
        self._process: subprocess.Popen[str] | None = None
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, name="shap", daemon=True)
        self._thread.start()

    def request(self, case: Case, position: int) -> None:
        job, label = (case.number, position), case.assessment.top
        photos = cases.photos(self._store, case.number)
        if not 1 <= position <= len(photos):
            raise RefusedError(404, "no_photo")
        if self.state(job)["state"] in ("done", "running"):
            return
        if label is None or not photos[position - 1].gradcam:
            raise RefusedError(409, "shap_refused")
        if case.assessment.model_version != self._model.version:
            raise RefusedError(409, "shap_other_model")
        if not has_extra("explain"):
            raise RefusedError(501, "shap_missing")
        if len(self._pending) >= _MAX_JOBS:
            raise RefusedError(503, "busy")
        self._failed.discard(job)
        self._pending.add(job)
        self._jobs.put((job, label))

    def state(self, job: Job) -> dict[str, Any]:
        if job in self._pending:
            return {"state": "running"}
        with self._store.reading() as db:
            query = "SELECT shap FROM explanations WHERE number = ? AND position = ?"
            if row := db.execute(query, job).fetchone():
                return {"state": "done", **json.loads(row["shap"])}
        return {"state": "failed" if job in self._failed else "none"}

    def close(self) -> None:
        self._is_closed = True
        self._jobs.put(None)
        if process := self._process:
            process.kill()
        self._thread.join(5)

    def _work(self) -> None:
        while not self._is_closed:
            try:
                if item := self._jobs.get(timeout=_IDLE_SECONDS):
                    self._run(*item)
            except queue.Empty:
                self._stop_process()
        self._stop_process()

    def _run(self, job: Job, label: str) -> None:
        try:
            result = self._ask(cases.image(self._store, *job), label)
            with self._store.writing() as db:
                db.execute("INSERT OR REPLACE INTO explanations VALUES (?, ?, ?)", (*job, result))
        except Exception as error:
            if not self._is_closed:
                log_fault("SHAP failed", error)
            self._failed.add(job)
            self._stop_process()
        finally:
            self._pending.discard(job)

    def _ask(self, jpeg: bytes, label: str) -> str:
        assert self._model.classifier is not None
        if self._process is None:
            worker = "edge_runtime.kiosk.shap_worker"
            self._process = subprocess.Popen(
                [sys.executable, "-m", worker, self._model.classifier.path, self._model.version],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
        process = self._process
        assert process.stdin is not None and process.stdout is not None
        watchdog = threading.Timer(_JOB_SECONDS, process.kill)
        watchdog.start()
        try:
            job = {"label": label, "jpeg": base64.b64encode(jpeg).decode()}
            print(json.dumps(job), file=process.stdin, flush=True)
            return json.dumps(json.loads(process.stdout.readline()), allow_nan=False)
        finally:
            watchdog.cancel()

    def _stop_process(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()
