"""A clinic's own sheet, and the options that settle what it means."""

import pytest

from edge_runtime.datasets import Reading, read_dataset
from edge_runtime.diagnoses import canonical_label
from edge_runtime.errors import DataError, EdgeDermError


@pytest.fixture
def sheet(example, tmp_path):
    def read(text, columns=(), labels=(), groups=()):
        for name in "abc":
            (tmp_path / f"{name}.jpg").write_bytes(example.read_bytes() + name.encode())
        (tmp_path / "sheet.csv").write_text(text)
        dataset = read_dataset(tmp_path, reading=Reading.from_options(columns, labels, groups))
        return {sample.path.stem: sample for sample in dataset.samples}

    return read


def labels_of(samples):
    return {name: sample.label for name, sample in samples.items()}


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("Malignant Melanoma", "mel"),
        ("superficial spreading melanoma, in situ", "mel"),
        ("Lentigo maligna melanoma", "mel"),
        ("BCC (nodular)", "bcc"),
        ("SCC in situ", "akiec"),
        ("Invasive SCC", "scc"),
        ("Dysplastic compound naevus", "nv"),
        ("Seborrhoeic keratosis, irritated", "bkl"),
        ("not melanoma", None),
        ("?naevus", None),
        ("malignant blue naevus", None),
        ("melanoma in a naevus", None),
        ("nodular", None),
    ],
)
def test_a_diagnosis_in_words_is_known_only_if_it_is_certain(written, code):
    assert canonical_label(written) == (code or written)


def test_a_sheet_with_a_title_and_spelled_out_headers_needs_no_option(sheet):
    text = "Skin clinic 2026\n\nImage Name;Clinical Diagnosis\nA.JPG;Nodular melanoma\nb.jpg;Mole\n"
    assert labels_of(sheet(text)) == {"a": "mel", "b": "nv"}


def test_options_name_columns_and_map_labels(sheet):
    text = "Foto,Befund,Fall,Arzt\na,Merkel,1,Dr X\nb,Warze,1,\nc,Narbe,2,Dr Y\n"
    with pytest.raises(DataError, match="--column image=TITLE"):
        sheet(text)
    with pytest.raises(DataError, match="of Foto, Befund, Fall, Arzt, name the diagnosis"):
        sheet(text, ["image=Foto"])
    columns = ["image=foto", "label=Befund", "patient=Fall"]
    found = sheet(text, columns, ["merkel=Malignant", "Narbe="], ["Arzt"])
    assert labels_of(found) == {"a": "malignant", "b": "Warze"}
    assert found["a"].patient == found["b"].patient
    assert [found[name].metadata.groups for name in "ab"] == [(("Arzt", "dr x"),), ()]
    with pytest.raises(DataError, match="no column 'Alter'; there are Arzt, Befund, Fall, Foto"):
        sheet(text, [*columns, "age=Alter"])


def test_two_diagnoses_that_disagree_need_a_choice(sheet):
    text = "image,Clinical Diagnosis,Histology\na,naevus,nevus\nb,naevus,melanoma in situ\n"
    with pytest.raises(DataError, match=r'line 3 has .naevus.*--column "label=Histology"'):
        sheet(text)
    assert labels_of(sheet(text, ["label=Histology"])) == {"a": "nv", "b": "mel"}


def test_benign_or_malignant_stands_in_for_an_unknown_diagnosis(sheet):
    text = "image_name,diagnosis,benign_malignant,target\n"
    text += "a,unknown,benign,0\nb,melanoma,malignant,1\nc,cafe-au-lait macule,benign,0\n"
    assert labels_of(sheet(text)) == {"a": "benign", "b": "mel", "c": "benign"}


@pytest.mark.parametrize(
    ("columns", "labels"), [(["label"], []), (["colour=x"], []), ([], ["a=b", "a=c"]), ([], ["=b"])]
)
def test_a_malformed_option_is_refused(columns, labels):
    with pytest.raises(EdgeDermError, match=r"^--(column|map-label)"):
        Reading.from_options(columns, labels)
