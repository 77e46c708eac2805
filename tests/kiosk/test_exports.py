import base64
import csv
import io
import zipfile
from datetime import datetime

import pydicom
import pytest
from fhirclient.models.bundle import Bundle
from fhirclient.models.fhirabstractbase import FHIRValidationError
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.sr.codedict import codes as dictionary

from edge_runtime.datasets import read_dataset
from edge_runtime.kiosk.exports import codes, fhir, table, training
from edge_runtime.kiosk.forms import SITES
from edge_runtime.kiosk.settings import Settings
from edge_runtime.kiosk.store import cases


def resources(bundle):
    found = {}
    for entry in bundle["entry"]:
        found.setdefault(entry["resource"]["resourceType"], []).append(entry["resource"])
    return found


def references(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    own = [node["reference"]] if isinstance(node, dict) and "reference" in node else []
    return own + [reference for child in children for reference in references(child)]


def test_every_snomed_code_is_in_pydicom_s_dictionary():
    assert set(codes.SITES) == set(SITES)
    for code, meaning in (
        *codes.SITES.values(),
        codes.DERMOSCOPY,
        codes.PHOTOGRAPHY,
        codes.SKIN_LESION,
    ):
        assert getattr(dictionary.SCT, meaning.title().replace(" ", "")).value == code


def test_the_fhir_bundle(kiosk, photo):
    number = kiosk.add("urgent", photo("mel"), photo(), symptoms="bleeding", site="foot")
    clinician = kiosk.staff()
    clinician.answer(number, "mel", "refer_urgently", note="Veil.")
    bundle = clinician.get(f"/api/cases/{number}/fhir").json()
    assert Bundle(bundle, strict=True).as_json() == bundle
    assert bundle == clinician.get(f"/api/cases/{number}/fhir").json()
    addresses = [entry["fullUrl"] for entry in bundle["entry"]]
    assert set(references(bundle)) <= set(addresses) and len(set(addresses)) == 8

    parts = resources(bundle)
    age, prediction = parts["Observation"]
    assert (age["valueQuantity"]["value"], parts["Patient"][0]["gender"]) == (54, "female")
    assert (prediction["status"], prediction["meta"]["security"][0]["code"]) == (
        "preliminary",
        "AIAST",
    )
    assert prediction["component"][0]["valueQuantity"]["value"] == 0.82
    assert parts["Device"][0]["version"] == [{"value": kiosk.station.model.version}]
    (request,), (report,) = parts["ServiceRequest"], parts["DiagnosticReport"]
    assert (request["priority"], request["reasonCode"][1]) == ("asap", {"text": "Bleeding"})
    assert request["bodySite"][0]["coding"][0]["code"] == dictionary.SCT.SkinOfFoot.value
    assert datetime.fromisoformat(request["authoredOn"]).timestamp() == int(
        kiosk.case(number).received
    )
    assert (report["status"], report["conclusion"]) == ("final", "Veil.") and "meta" not in report
    assert base64.b64decode(parts["Media"][1]["content"]["data"]) == cases.image(
        kiosk.store, number, 2
    )


def test_a_bundle_without_an_answer_names_no_diagnosis(kiosk):
    for script, observations in (("blurred", 2), (RuntimeError(), 1)):
        bundle = fhir.bundle(kiosk.store, kiosk.case(kiosk.add(script)), kiosk.station.wording)
        assert codes.DIAGNOSIS not in str(bundle)
        assert len(resources(bundle)["Observation"]) == observations
        assert resources(bundle)["ServiceRequest"][0]["priority"] == "urgent"


def test_an_invalid_bundle_is_not_given_out(kiosk, monkeypatch):
    monkeypatch.setattr(codes, "YEARS", {"units": "years"})
    with pytest.raises(FHIRValidationError, match="units"):
        fhir.bundle(kiosk.store, kiosk.case(kiosk.add()), kiosk.station.wording)


def test_dicom_holds_the_photo_and_the_patient_and_is_read_back(kiosk, photo, classifier):
    number, clinician = (
        kiosk.add("review", photo(), photo("mel"), reference="Núñez\\7"),
        kiosk.staff(),
    )
    files = [clinician.get(f"/api/cases/{number}/photos/{at}/dicom").content for at in (1, 2)]
    first, second = (pydicom.dcmread(io.BytesIO(file)) for file in files)
    assert (first.SOPClassUID.name, first.Modality) == (
        "Dermoscopic Photography Image Storage",
        "DMS",
    )
    assert (first.PatientID, first.PatientAge, first.PatientSex) == ("Núñez/7", "054Y", "F")
    assert first.AnatomicRegionSequence[0].CodeMeaning == "Skin of back"
    assert first.StudyInstanceUID == second.StudyInstanceUID
    assert first.SOPInstanceUID != second.SOPInstanceUID and first.SOPInstanceUID.is_valid
    assert first.pixel_array.shape == (450, 600, 3)
    jpeg = cases.image(kiosk.store, number, 2)
    assert classifier.predict(files[1]).scores == classifier.predict(jpeg).scores
    assert kiosk.guest.submit(files[0]).status_code == 201


def test_the_csv_holds_each_case(kiosk):
    number, clinician = kiosk.add("urgent", reference="Núñez, M", contact="+44 1"), kiosk.staff()
    clinician.answer(number, "bcc", "refer", note='Two\r\n"lines"')
    text = clinician.get("/api/export/cases.csv").content.decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text))
    assert (
        row.items()
        >= {
            "case": number,
            "reference": "Núñez, M",
            "contact": "'+44 1",
            "level": "urgent",
            "model_top": "mel",
            "diagnosis": "bcc",
            "note": 'Two\n"lines"',
            "told": "",
        }.items()
    )
    assert not list(kiosk.store.folder.glob(".*"))


def test_no_cell_is_a_formula(shelf, tmp_path):
    @settings(max_examples=25)
    @given(st.text('=+-@;," \t\r\na', max_size=8).map(lambda text: text + "1"))
    def check(text):
        number = shelf.add(reference=text, contact=text)
        shelf.answer(number, note=text.strip())
        table.write_table(shelf, path := tmp_path / "cases.csv")
        cases.delete(shelf, number, "test")
        for separator in ",;":
            with path.open(newline="") as file:
                cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
            assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]

    check()


def test_confirmed_cases_make_a_folder_that_train_reads(kiosk, photo, tmp_path):
    first, second = kiosk.staff("a"), kiosk.staff("b")
    assert first.get("/api/export/training.zip").json()["error"] == "nothing_confirmed"

    def add(seed, diagnosis, script="review", **fields):
        fields = {"training": "true", "reference": f"Name-{seed}"} | fields
        number = kiosk.add(script, photo("nv", seed), **fields)
        first.answer(number, diagnosis, "refer")
        return number

    add(0, "nv", site="arm"), add(1, "nv", site="arm", reference="name-0")
    second.answer(add(2, "nv", symptoms="growth"), "mel", "refer", version=2, histology="true")
    second.answer(add(3, "nv"), "mel", "refer", version=2)
    add(4, "unsure"), add(5, "nv", training="false"), add(6, "nv", "blurred")
    kiosk.add(training="true")

    archive = zipfile.ZipFile(io.BytesIO(first.get("/api/export/training.zip").content))
    archive.extractall(tmp_path / "data")
    dataset = read_dataset(tmp_path / "data")
    described = sorted((s.label, s.metadata.site, s.metadata.age) for s in dataset.samples)
    assert described == [("mel", "back", 54), *[("nv", "upper extremity", 54)] * 2]
    assert len({sample.lesion for sample in dataset.samples}) == 2 and not dataset.problems
    stories = {(s.label, s.metadata.growth, s.metadata.pain) for s in dataset.samples}
    assert stories == {("mel", True, False), ("nv", False, False)}
    assert b"Name-" not in archive.read("metadata.csv")
    (again := tmp_path / "again").mkdir()
    assert list(training.write_training_folder(kiosk.store, again).values()) == [3, 3, 1, 1]


def test_the_default_model_takes_close_ups_and_the_exports_say_which_is_which(
    start, real_data, lite_with
):
    kiosk = start(model=Settings.model)
    assert ">Take a close, sharp photo" in kiosk.guest.get("/").text
    only_dermoscopy = str(lite_with(photo_types=("dermoscopy",), close_ups=None, context={}))
    other = start(store=kiosk.store.folder.with_name("b"), model=only_dermoscopy)
    assert ">Hold the dermatoscope" in other.guest.get("/").text
    (close_up,) = real_data.glob("milk10k_sample/images/*/ISIC_8149219.jpg")
    dermoscopy = real_data / "full_size/ISIC_0024310.jpg"
    number = kiosk.guest.submit(close_up.read_bytes(), dermoscopy.read_bytes()).json()["number"]
    clinician, path = kiosk.staff(), f"/api/cases/{number}"
    assert "Close-up" in clinician.get(f"/staff/cases/{number}").text

    resources = [entry["resource"] for entry in clinician.get(f"{path}/fhir").json()["entry"]]
    modalities = [each["modality"]["text"] for each in resources if "modality" in each]
    assert modalities == ["Photography of patient", "Dermoscopic photography"]
    files = (io.BytesIO(clinician.get(f"{path}/photos/{n}/dicom").content) for n in (1, 2))
    assert [
        (d.SOPClassUID.name, d.Modality, d.SeriesNumber) for d in map(pydicom.dcmread, files)
    ] == [
        ("VL Photographic Image Storage", "XC", 2),
        ("Dermoscopic Photography Image Storage", "DMS", 1),
    ]


def test_scc_with_no_further_action_needs_a_note(start):
    kiosk = start()
    number, clinician = kiosk.add(), kiosk.staff()
    assert "Not saved yet" in clinician.answer(number, "scc", "discharge").text
    assert clinician.answer(number, "scc", "refer").status_code == 303
