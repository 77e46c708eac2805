import io
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import count

import httpx2
import pytest
from argon2 import PasswordHasher
from PIL import Image

from edge_runtime.answers.triage import Thresholds
from edge_runtime.answers.verdict import verdict
from edge_runtime.kiosk.forms import Details
from edge_runtime.kiosk.outcome import Answer
from edge_runtime.kiosk.records import Assessment, NewPhoto, Photo
from edge_runtime.kiosk.server.running import Server
from edge_runtime.kiosk.settings import Settings
from edge_runtime.kiosk.store import accounts, answers, cases, reserve
from edge_runtime.kiosk.store.database import Store
from edge_runtime.model_file.store import find_model
from train.synthetic import draw_lesion

PASSWORD = "correct horse battery"
FIELDS = {
    "consent": "true",
    "reference": "P-1001",
    "contact": "07700 900123",
    "age": "54",
    "sex": "female",
    "site": "back",
}
# By the triage that it leads to under these thresholds: the top label and its probability.
THRESHOLDS = Thresholds(urgent_from=0.5, routine_below=0.1)
SCRIPTS = {"urgent": ("mel", 0.82), "review": ("nv", 0.52), "routine": ("nv", 0.97)}
DIFFERENT = count()


@cache
def _photo(label="nv", seed=0):
    file = io.BytesIO()
    draw_lesion(label, seed).save(file, "JPEG", quality=90)
    return file.getvalue()


def _wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


@pytest.fixture(scope="session")
def photo():
    return _photo


@pytest.fixture(scope="session")
def wait_until():
    return _wait_until


@pytest.fixture(scope="session")
def password():
    return PASSWORD


@pytest.fixture(autouse=True)
def quick_passwords(monkeypatch):
    """Still Argon2, at a cost that suits tests. The command's own is checked in test_cli."""
    monkeypatch.setattr(accounts, "_HASHER", PasswordHasher(1, 8, 1))


@pytest.fixture(autouse=True)
def small_reserve(monkeypatch):
    monkeypatch.setattr(reserve, "BYTES", 1000)


class Client(httpx2.Client):
    def __init__(self, url, **options):
        options.setdefault("verify", False)
        super().__init__(base_url=url, timeout=60, trust_env=False, **options)

    def submit(self, *photos, key=None, **fields):
        """A new case each time, unless a key is given."""
        files = [("photos", ("a.jpg", content)) for content in photos or [_photo()]]
        headers = {"Idempotency-Key": str(next(DIFFERENT)) if key is None else key}
        return self.post("/api/cases", data=FIELDS | fields, files=files, headers=headers)

    def log_in(self, name):
        """As a browser does."""
        reply = self.post("/login", data={"name": name, "password": PASSWORD})
        assert reply.status_code == 303, reply.text
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/staff/answered").text)[1]
        return self

    def send_form(self, path, **fields):
        return self.post(path, data={"csrf": self.csrf, **fields})

    def answer(self, number, diagnosis="nv", action="discharge", version=1, **fields):
        fields |= {"diagnosis": diagnosis, "action": action, "version": version}
        return self.send_form(f"/staff/cases/{number}", **fields)

    def numbers(self, **filters):
        return [case["number"] for case in self.get("/api/cases", params=filters).json()["cases"]]


class Kiosk:
    """A real server in this process. Its model runs, and `say` decides what it concludes."""

    def __init__(self, stack, settings):
        self._stack, self.server = stack, Server(settings)
        self.url, self.station = self.server.url, self.server.station
        self.store = self.station.store
        self._thread = threading.Thread(target=self.server.serve_forever)
        self._thread.start()
        stack.callback(self.stop)
        _wait_until(lambda: self.server.started)
        self.guest = self.client()

    def stop(self):
        self.server.should_exit = True
        self._thread.join()

    def client(self, **options):
        return self._stack.enter_context(Client(self.url, **options))

    def staff(self, name="clinician-a", role="clinician"):
        accounts.add_user(self.store, name, role, PASSWORD)
        return self.client().log_in(name)

    def say(self, *script):
        """One of SCRIPTS, a flag or an exception for each photo. The last one repeats."""
        classifier, remaining = self.station.model.classifier, list(script)
        # The released terms for age would shift the script. A test's own model keeps its terms.
        terms = {} if classifier.path == find_model("lite") else classifier.info.context
        classifier.info = info = replace(classifier.info, thresholds=THRESHOLDS, context=terms)

        def predict(content):
            wanted = remaining.pop(0) if remaining[1:] else remaining[0]
            if isinstance(wanted, Exception):
                raise wanted
            top, share = SCRIPTS.get(wanted, SCRIPTS["routine"])
            scores = dict.fromkeys(info.labels, (1 - share) / 7) | {top: share}
            flags = () if wanted in SCRIPTS else (wanted,)
            real = type(classifier).predict(classifier, content)
            return replace(real, **verdict(info, scores, flags, "dermoscopy"))

        classifier.predict = predict

    def add(self, triage="review", *photos, **fields):
        self.say(triage)
        reply = self.guest.submit(*photos, **fields)
        assert reply.status_code == 201, reply.text
        return reply.json()["number"]

    def case(self, number):
        return cases.get(self.store, number)

    def skip(self, seconds):
        """Move its clock on."""
        before = self.store.clock.now
        self.store.clock.now = lambda: before() + seconds


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(**settings):
            settings = {"store": tmp_path / "store", "port": 0, "threads": 1} | settings
            settings.setdefault("model", "lite")
            return Kiosk(stack, Settings(**settings))

        yield start


@pytest.fixture
def kiosk(start):
    return start()


class Process:
    """`edge-derm serve` itself."""

    def __init__(self, store, *options, **popen):
        command = [sys.executable, "-m", "edge_runtime", "serve", "--port", "0", "--threads", "1"]
        command += ["--model", "lite"]
        self.process = subprocess.Popen(
            [*command, "--store", store, *options],
            **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | popen,
        )
        first = self.process.stdout.readline()
        assert first.startswith("Kiosk: "), first + self.stop()
        self.url = first.split()[1]

    def client(self, **options):
        return Client(self.url, **options)

    def stop(self):
        """Gives what it logged."""
        if self.process.stdout.closed:
            return ""
        self.process.terminate()
        with self.process:
            return self.process.stdout.read()


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def serve(*arguments, **popen):
            stack.callback((process := Process(*arguments, **popen)).stop)
            return process

        yield serve


class Shelf(Store):
    """A store that tests fill directly."""

    def add(self, triage="review", top=None, jpeg=b"jpeg", **fields):
        top = top or SCRIPTS.get(triage, [None])[0]
        assessment = Assessment(triage, [], "test", "v1", top, top and {top: 0.9})
        photos = [NewPhoto(Photo(600, 450), jpeg, b"thumbnail")]
        details, unique = Details(**FIELDS | fields), os.urandom(8).hex()
        return cases.add(self, details, assessment, photos, fingerprint=unique, actor="test")[
            0
        ].number

    def answer(self, number, diagnosis="nv", action="discharge", author="a", **fields):
        answer = Answer(self.clock.now(), author, diagnosis, action, **fields)
        answers.record(self, number, answer, cases.get(self, number).version)


@pytest.fixture(scope="session")
def open_shelf():
    return Shelf


@pytest.fixture
def shelf(tmp_path):
    yield (store := Shelf(tmp_path / "store"))
    store.close()


@pytest.fixture(scope="session")
def tagged_photo():
    """Sideways, with a name in every place where a JPEG can hold one."""
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "SECRET-ARTIST"})
    exif.get_ifd(0x8825)[1] = "N"
    file = io.BytesIO()
    sideways = draw_lesion("mel", 1, centre=(0.3, 0.5)).transpose(Image.Transpose.ROTATE_90)
    sideways.save(file, "JPEG", exif=exif, comment="SECRET-COMMENT", xmp=b"<x>SECRET-XMP</x>")
    return file.getvalue() + b"SECRET-TRAILER"
