import re
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from edge_runtime import kiosk as kiosk_package
from edge_runtime.answers.refusal import ADVICE
from edge_runtime.diagnoses import DIAGNOSES
from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk import administration, cli, forms, outcome, records
from edge_runtime.kiosk.store.database import Store
from edge_runtime.kiosk.wording import load_wording


@pytest.fixture
def run(monkeypatch):
    """In this process, which is quicker."""
    monkeypatch.setattr(administration.os, "umask", lambda mask: None)
    program = typer.Typer()
    program.command()(cli.serve)
    program.add_typer(cli.administration)

    def run(*arguments, typed=None):
        done = CliRunner().invoke(program, list(map(str, arguments)), typed, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


def test_one_command_serves_privately(serve, edge_derm, tmp_path, password):
    server = serve(folder := tmp_path / "new" / "store", umask=0)
    assert server.url.startswith("http://127.0.0.1:")
    added = edge_derm("kiosk", "add-user", "a", "--store", folder, stdin=password.encode())
    assert added.out == "Added a as a clinician.\n"
    with server.client() as client:
        number = client.submit(reference="Zebedee").json()["number"]
        assert client.submit(reference="Zebedee", age="Zebedee").status_code == 422
        assert client.log_in("a").numbers(q="Zebedee") == [number]
    assert (
        edge_derm("kiosk", "export", "dicom", tmp_path / "new/out", "--store", folder).status == 0
    )
    files = [*(tmp_path / "new").rglob("*")]
    assert len(files) == 7 and not [file for file in files if file.stat().st_mode & 0o077]
    log = server.stop()
    assert "add-user" in log and "Zebedee" not in log and "Traceback" not in log
    with closing(Store(folder)) as store, store.reading() as db:
        assert (
            db.execute("SELECT password FROM users")
            .fetchone()[0]
            .startswith("$argon2id$v=19$m=65536")
        )


def test_the_entry_module_loads_none_of_the_extra():
    script = "import sys, edge_runtime.kiosk.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "typer" in loaded.split()
    assert not {"fastapi", "pydantic", "pydicom", "argon2", "sqlite3"} & set(loaded.split())


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setattr("edge_runtime.support.extras.find_spec", lambda name: name != "uvicorn")
    for command in (["serve"], ["kiosk", "users"]):
        with pytest.raises(EdgeDermError, match=re.escape('pip install ".[kiosk]"')):
            run(*command)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--host 0.0.0.0", "needs TLS"),
        ("--tls-cert x", "go together"),
        (f"--tls-cert {__file__} --tls-key {__file__}", "not a certificate"),
        ("--fhir-url http://fhir.example/r4", "only over https"),
        ("--fhir-url fhir.example", "a plain address"),
        ("--deadline soon=1", "write it as urgent=24"),
        ("--deadline urgent=100", "no shorter for a lower level"),
        ("--deadline review=nan", "above zero"),
        ("--model missing.tflite", "no such file"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_made(run, tmp_path, options, cause):
    with pytest.raises(EdgeDermError, match=cause):
        run("serve", "--port", 0, "--store", tmp_path / "store", *options.split())
    assert not (tmp_path / "store").exists()


def test_a_port_in_use_or_a_damaged_store_is_named(run, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(EdgeDermError, match="in use"),
    ):
        run("serve", "--port", taken.getsockname()[1], "--store", tmp_path)
    (tmp_path / "kiosk.db").write_text("damaged " * 100)
    with pytest.raises(EdgeDermError, match="restore a backup into a new --store"):
        run("serve", "--port", 0, "--store", tmp_path)


def test_administration(run, shelf, tmp_path, password):
    def kiosk(*arguments, store=shelf.folder, typed=password):
        return run("kiosk", *arguments, "--store", store, typed=typed)

    number = shelf.add(training=True)
    kiosk("add-user", "A"), kiosk("add-user", "n", "--role", "nurse"), kiosk("set-password", "a")
    assert re.match(r"\w{4}-\w{4}-\w{4}\n", kiosk("pair", "tablet"))
    kiosk("unpair", "tablet"), kiosk("remove-user", "n")
    for arguments, options, cause in [
        (["add-user", "a"], {}, "already a user"),
        (["add-user", "b"], {"typed": "short"}, "from 12 to"),
        (["add-user", "(console)"], {}, "a name is"),
        (["set-password", "n"], {}, "no such user"),
        (["users"], {"store": tmp_path / "mistyped"}, "no kiosk store is here"),
        (["export", "csv", shelf.path], {}, "the store itself"),
        (["export", "fhir", tmp_path], {}, "already exists"),
        (["export", "training", tmp_path / "data"], {}, "no case to export"),
    ]:
        with pytest.raises(EdgeDermError, match=cause):
            kiosk(*arguments, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]

    shelf.answer(number)
    for form, file in {"training": "metadata.csv", "fhir": f"{number}.json", "csv": ""}.items():
        assert kiosk("export", form, tmp_path / form) == "Cases exported: 1\n"
        assert (tmp_path / form / file).is_file()
    kiosk("backup", tmp_path / "backup")
    assert kiosk("restore", tmp_path / "backup", store=tmp_path / "new") == "Cases restored: 1\n"
    assert kiosk("users", store=tmp_path / "new") == "a\tclinician\n"
    trail = kiosk("audit", "--case", number.lower(), store=tmp_path / "new")
    assert [line.split("\t")[2] for line in trail.splitlines()] == ["create", "answer"]


def test_the_wording_covers_everything_that_can_be_shown():
    words = load_wording()
    for section, names in {
        "advice": ADVICE,
        "flags": [*ADVICE, records.MODEL_FAILED],
        "sites": forms.SITES,
        "sexes": forms.SEXES,
        "symptoms": forms.SYMPTOMS,
        "symptom_names": forms.SYMPTOMS,
        "diagnoses": [*DIAGNOSES, *outcome.OTHER_DIAGNOSES],
        "actions": [*forms.ACTIONS, *outcome.ACTION_RANKS],
    }.items():
        assert set(names) <= set(words[section]), section
    source = "".join(path.read_text() for path in Path(kiosk_package.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'RefusedError\(\s*\d+, "(\w+)"', source)) <= set(words["errors"])


def test_one_file_translates_every_page(run, start, tmp_path):
    """With each text in marks, no word may be left outside them."""
    untouched = re.compile("(language|direction|moment) =")
    lines = [
        line if untouched.match(line) else re.sub(r'^(\w+ = ")(.*)"$', r'\1«\2»"', line)
        for line in run("kiosk", "wording").splitlines()
    ]
    (translation := tmp_path / "marked.toml").write_text("\n".join(lines), encoding="utf-8")
    kiosk = start(wording=translation)
    kiosk.add("blurred", reference="1", contact="2")
    number, clinician = (
        kiosk.add("review", reference="1", contact="2", symptoms="change"),
        kiosk.staff("3"),
    )
    clinician.answer(number, "mel", "refer")
    staff = ["queue", "queue?status=all", "answered", "summary", f"cases/{number}", "cases/X"]
    for path in (
        "",
        "login",
        "pair",
        *(f"staff/{p}" for p in [*staff, f"cases/{number}/referral"]),
    ):
        page = re.sub(r"<(script|code).*?</\1>", "", clinician.get(f"/{path}").text, flags=re.S)
        spoken = " ".join(re.findall(r'(?:alt|aria-label|placeholder)="(.*?)"', page))
        text = re.sub(r"<.*?>|&\w+;|\w{4}-\w{4}|\(kiosk\)", "", page, flags=re.S) + spoken
        while "«" in text:
            text = re.sub("«[^«»]*»", "", text)
        assert not re.findall("[A-Za-z]+", text), path
    assert kiosk.guest.submit().json()["message"].startswith("«")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[intake]\nnxt = "x"', "intake.nxt: there is no such text"),
        ('[intake]\nstep = "{paso}"', "placeholders must be: {step}, {steps}"),
        ('[intake]\nnext = "{"', "intake.next: "),
        ("[intake]\nnext = 1", "must be text"),
        ("[nowhere]", "no section"),
        ("next = ", "not a TOML file"),
    ],
)
def test_a_fault_in_a_translation_is_named(tmp_path: Path, text, cause):
    (path := tmp_path / "es.toml").write_text(text)
    with pytest.raises(EdgeDermError, match=re.escape(cause)):
        load_wording(path)
