"""Several data sets at once, each as its publisher gives it."""

import shutil
from collections import Counter

import pytest

from edge_runtime.datasets import read_dataset
from edge_runtime.datasets.pixels import ONLY_BENIGN, ONLY_MALIGNANT, truth_of
from edge_runtime.datasets.tables import read_table
from edge_runtime.diagnoses import canonical_label, is_melanoma, known_malignant
from edge_runtime.errors import DataError
from train.data.splitting import make_split


def data_set(folder, header, *rows):
    """Each row begins with an image's name. No test here decodes one."""
    folder.mkdir()
    (folder / "labels.csv").write_text("\n".join([header, *rows]))
    for row in rows:
        (folder / f"{row.split(',')[0]}.jpg").write_text(row.split(",")[0])
    return folder


@pytest.mark.parametrize(
    ("spelling", "code"),
    {
        "Melanoma": "mel",
        "melanoma metastasis": "mel",
        "NEV": "nv",
        "seborrheic_keratosis": "bkl",
        "SCCKA": "scc",
        "Squamous cell carcinoma in situ, Bowens disease": "akiec",
        "ACK": "akiec",
        "MAL_OTH": "malignant",
        "INF": "benign",
        " Wart ": "Wart",
    }.items(),
)
def test_a_diagnosis_has_one_code_however_it_is_spelled(spelling, code):
    assert canonical_label(spelling) == code


def test_the_vocabulary_says_what_is_malignant_and_what_is_a_melanoma():
    assert known_malignant(["Melanoma", "nevus", "scc", "benign"]) == ("Melanoma", "scc")
    assert known_malignant(["mel", "wart"]) == ()
    assert [is_melanoma(label) for label in ("mel", "acral melanoma", "scc")] == [True, True, False]


def test_benign_is_a_class_only_where_no_benign_diagnosis_is(tmp_path):
    rows = ("a,benign", "b,melanoma", "c,malignant", "d,scc")
    coarse = read_dataset(data_set(tmp_path / "coarse", "image,dx", *rows))
    fine = read_dataset(data_set(tmp_path / "fine", "image,dx", *rows, "e,nevus"))
    assert (coarse.labels, fine.labels) == (("benign", "mel", "scc"), ("mel", "nv", "scc"))
    in_order = sorted(fine.samples, key=lambda sample: sample.path)
    expected = [ONLY_BENIGN, 0, ONLY_MALIGNANT, ONLY_MALIGNANT, 1]
    assert truth_of(in_order, ["Melanoma", "nv"]).tolist() == expected


def test_a_patient_stays_in_one_part_and_is_not_tested_on_later(tmp_path):
    rows = [f"{n},{'mel' if n % 4 else 'nv'},P{n // 3},{n % 3}" for n in range(120)]
    header = "image,dx,patient_id,lesion_id"
    dataset = read_dataset(data_set(tmp_path / "first", header, *rows))
    split = make_split(dataset, "lesion", 0)
    assert len({sample.lesion for sample in dataset.samples}) == 120
    assert len({(int(s.path.stem) // 3, split.part_of[s.key]) for s in dataset.samples}) == 40
    learned = int(split.samples(dataset, "train")[0].path.stem) // 3
    later = data_set(tmp_path / "later", header, *rows, f"again,nv,P{learned},9", "new,nv,P99,1")
    assert {"again", "new"} & {s.path.stem for s in split.held_out(read_dataset(later))} == {"new"}


def test_the_lists_beside_one_data_set_hold_for_all(tmp_path):
    (tmp_path / "shared").mkdir()
    first = [f"ISIC_{n:07},{'mel' if n % 2 else 'nv'},L{n}" for n in range(40)]
    second = [f"ISIC_{100 + n:07},{'mel' if n // 2 % 2 else 'nv'},L{n // 2}" for n in range(80)]
    own = data_set(tmp_path / "shared/z", "image,dx,lesion_id", *first)
    other = data_set(tmp_path / "a", "image,dx,lesion_id", *second)
    alone = make_split(read_dataset(own), "lesion", 0)
    pairs = [f"ISIC_{100 + 2 * n:07},ISIC_{n:07}" for n in range(30)]
    listed = "\n".join(["image_id,same_lesion_as", *pairs])
    (tmp_path / "shared/same_lesion_in_ham10000.csv").write_text(listed)
    (tmp_path / "shared/never_train.csv").write_text("image_id,lesion_is_in\nISIC_0000178,a test")

    both = read_dataset(other, own)
    split = make_split(both, "lesion", 0)
    part = {int(sample.path.stem[5:]): split.part_of[sample.key] for sample in both.samples}
    assert {*range(40), *range(100, 180)} - set(part) == {178, 179}
    assert alone.part_of.items() <= split.part_of.items()
    assert all(part[n] == part[100 + 2 * n] == part[101 + 2 * n] for n in range(30))
    assert split == make_split(read_dataset(own, other), "lesion", 0)
    unseen = {int(s.path.stem[5:]) for s in alone.held_out(both) if s.data_set == "a"}
    assert unseen == {n for n in range(100, 178) if n >= 160 or part[n] == "test"}


def test_an_image_in_two_data_sets_counts_once_or_is_disputed(tmp_path):
    first = data_set(tmp_path / "first", "image,dx", "a,mel", "b,nv")
    both = read_dataset(first, data_set(tmp_path / "second", "image,dx", "a,melanoma", "c,nv"))
    assert Counter(sample.data_set for sample in both.samples) == {"first": 2, "second": 1}
    with pytest.raises(DataError, match=r"third/a\.jpg: is 'nv', and 'mel' as .*first/a\.jpg"):
        read_dataset(first, data_set(tmp_path / "third", "image,dx", "a,nv"))


def test_the_lesion_of_an_image_in_two_data_sets_stays_in_one_part(tmp_path):
    rows = [f"{n},{'mel' if n % 2 else 'nv'},L{n}" for n in range(30)]
    first = data_set(tmp_path / "z", "image,dx,lesion_id", *rows)
    second = data_set(tmp_path / "a", "image,dx,lesion_id", *rows, *(f"again{row}" for row in rows))
    both = read_dataset(first, second)
    part_of = make_split(both, "lesion", 0).part_of
    assert len({(s.path.stem.removeprefix("again"), part_of[s.key]) for s in both.samples}) == 30


def test_weights_and_unknowns_are_no_classes(tmp_path):
    header = "image,MEL,NV,UNK,score_weight,validation_weight"
    dataset = read_dataset(
        data_set(tmp_path / "a", header, "a,1,0,0,1,0", "b,0,1,0,0,1", "c,0,0,1,1,1")
    )
    assert (dataset.labels, len(dataset.samples)) == (("mel", "nv"), 2)


def test_milk10k_gives_each_lesion_a_photo_of_each_type(real_data, tmp_path):
    dataset = read_dataset(real_data / "milk10k_sample")
    assert dataset.labels == ("akiec", "bcc", "bkl", "df", "mel", "nv", "scc", "vasc")
    sizes = Counter(sample.label for sample in dataset.samples)
    assert (sizes["benign"], sizes["malignant"], sizes["scc"]) == (16, 8, 8)
    assert len({(sample.lesion, sample.photo_type) for sample in dataset.samples}) == 88
    (first,) = (sample for sample in dataset.samples if sample.path.stem == "ISIC_8149219")
    assert (first.label, first.photo_type, first.metadata.skin_tone) == ("bcc", "close_up", 1)

    shutil.copytree(
        real_data / "milk10k_sample",
        tmp_path / "m",
        ignore=lambda *_: ["MILK10k_Training_Metadata.csv"],
    )
    with pytest.raises(DataError, match="labels lesions and not images"):
        read_dataset(tmp_path / "m")


def test_pad_ufes_is_close_ups_split_by_patient(real_data):
    dataset = read_dataset(real_data / "pad_ufes_20")
    sizes = {"bcc": 261, "akiec": 174, "nv": 146, "bkl": 107, "scc": 44, "mel": 38}
    assert Counter(sample.label for sample in dataset.samples) == sizes
    assert {sample.photo_type for sample in dataset.samples} == {"close_up"}
    patients = {(sample.path.stem.split("_")[1], sample.patient) for sample in dataset.samples}
    assert len(patients) == len(dict(patients)) == len({patient for _, patient in patients})


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("isic_archive_export_ids.csv", {"mel", "nv"}),
        ("isic_archive_export_bcn20000.csv", {"mel", "nv", "bcc"}),
        ("ISIC-2017_Training_Part3_GroundTruth.csv", {"mel", "nv", "bkl"}),
        ("ISIC_2019_Training_GroundTruth.csv", {"mel", "nv"}),
    ],
)
def test_isic_s_tables_give_diagnoses_and_nothing_else(real_data, name, labels):
    found = {row.label for row in read_table(real_data / "tables" / name).rows} - {""}
    assert found >= labels and "mel" in known_malignant(sorted(found))


def test_other_data_leaves_ham10000_s_parts_and_follows_them(real_data):
    names = ("pad_ufes_20", "isic_archive", "ham10000")
    dataset = read_dataset(*(real_data / name for name in names))
    split = make_split(dataset, "lesion", 0)
    alone = make_split(read_dataset(real_data / "ham10000"), "lesion", 0)
    assert alone.part_of.items() <= split.part_of.items()
    pairs = [(sample.key, twin) for sample in dataset.samples for twin in sample.twins]
    assert len(pairs) >= 20 and all(split.part_of[a] == split.part_of[b] for a, b in pairs)
