import pytest

from edge_runtime.datasets import Metadata, Split, read_dataset
from edge_runtime.errors import DataError

TABLE = """lesion_id,image_id,dx,age
HAM_1,ISIC_0000001,mel,80.0
HAM_1,ISIC_0000002,mel,80.0
HAM_2,ISIC_0000003,nv,
HAM_3,ISIC_0000004,bcc,45.0
"""
ONE_HOT = """image,MEL,NV,BCC,DF
ISIC_0000001,1.0,0.0,0.0,0.0
ISIC_0000002,1.0,0.0,0.0,0.0
ISIC_0000003,0.0,1.0,0.0,0.0
ISIC_0000004,0.0,0.0,1.0,0.0
"""
IMAGES = [f"ISIC_000000{n}.jpg" for n in (1, 2, 3, 4)]
LABELS = dict(zip(IMAGES, ["mel", "mel", "nv", "bcc"], strict=True))
LESIONS = [IMAGES[:2], IMAGES[2:3], IMAGES[3:]]


def lay_out(folder, images=IMAGES, **tables):
    """Each image holds its own path, so that no two are the same."""
    files = {name: name for name in images} | {k.replace("__", "."): v for k, v in tables.items()}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def labels(dataset):
    return {sample.path.name: sample.label for sample in dataset.samples}


def lesions(dataset):
    groups = {}
    for sample in dataset.samples:
        groups.setdefault(sample.lesion, []).append(sample.path.name)
    return sorted(map(sorted, groups.values()))


def quoted(text):
    return "".join('"' + line.replace(",", '"\t"') + '"\n' for line in text.splitlines())


SAVED_AGAIN = {
    "as published": lambda text: text,
    "Dataverse tabs": quoted,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".0", ",0"),
    "byte order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "title and separator hint": lambda text: "sep=,\nSkin images,,,\n\n" + text,
    "empty rows and columns": lambda text: text.replace("\n", ",,\n,,,,,\n"),
    "padded": lambda text: text.replace(",", " , "),
    "upper case": lambda text: text.upper().replace("_ID", " ID"),
    "exponents": lambda text: text.replace(".0", ".00E+00"),
    "integers": lambda text: text.replace(".0", ""),
    "index column": lambda text: "".join(
        f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(text.splitlines())
    ),
}


@pytest.mark.parametrize("table", [TABLE, ONE_HOT], ids=["metadata", "one-hot"])
@pytest.mark.parametrize("kind", SAVED_AGAIN)
def test_a_table_saved_again_reads_the_same(tmp_path, table, kind):
    dataset = read_dataset(lay_out(tmp_path, labels__csv=SAVED_AGAIN[kind](table)))
    assert (labels(dataset), dataset.problems) == (LABELS, ())
    assert lesions(dataset) == (LESIONS if table is TABLE else [[name] for name in IMAGES])


def test_the_kaggle_download(tmp_path):
    folders = ("HAM10000_images_part_1", "ham10000_images_part_1_again")
    images = [f"{folder}/{name}" for folder in folders for name in IMAGES]
    lay_out(tmp_path, images, HAM10000_metadata__csv=TABLE, hmnist__csv="pixel0,label\n3,2\n")
    dataset = read_dataset(tmp_path)
    assert (labels(dataset), lesions(dataset), dataset.problems) == (LABELS, LESIONS, ())


def test_the_dataverse_download(tmp_path):
    images = [f"part_{index % 2}/{name}" for index, name in enumerate(IMAGES)]
    images += ["masks/ISIC_0000001_segmentation.png", "test/ISIC_0000009.jpg", "part_0/._a.jpg"]
    test_truth = "lesion_id,image_id,dx\nT_1,ISIC_0000009,df\n"
    lay_out(tmp_path, images, HAM10000_metadata=TABLE, Test_GroundTruth__tab=quoted(test_truth))
    dataset = read_dataset(tmp_path)
    assert (labels(dataset), lesions(dataset)) == (LABELS, LESIONS)
    assert labels(read_dataset(tmp_path / "Test_GroundTruth.tab")) == {"ISIC_0000009.jpg": "df"}


def test_lesion_groupings_and_known_duplicates_join_images(tmp_path):
    groupings = "image,lesion_id\nISIC_0000001,A\nISIC_0000002,A\n"
    lay_out(tmp_path / "data", truth__csv=ONE_HOT, groupings__csv=groupings)
    pairs = "image_id,same_lesion_as\nISIC_0000003,ISIC_0000002\n"
    lay_out(tmp_path, [], known_duplicates__csv=pairs)
    assert lesions(read_dataset(tmp_path / "data")) == [IMAGES[:3], IMAGES[3:]]


def test_a_folder_for_each_class(tmp_path):
    images = ["MEL/a.jpg", "невус/left arm/b.jpg", "невус/left arm/c.png", "stray.jpg"]
    dataset = read_dataset(lay_out(tmp_path, images))
    assert labels(dataset) == {"a.jpg": "mel", "b.jpg": "невус", "c.png": "невус"}
    assert lesions(dataset) == [["a.jpg"], ["b.jpg", "c.png"]]
    assert dataset.problems == (
        f"{tmp_path}: images outside a class folder, left out (1): stray.jpg",
    )


def test_a_copied_image_counts_once_and_a_disputed_one_not_at_all(tmp_path):
    same = {"a/1__jpg": "x", "a/2__jpg": "x", "a/3__jpg": "y", "b/4__jpg": "y"}
    dataset = read_dataset(lay_out(tmp_path, [], **same))
    assert labels(dataset) == {"1.jpg": "a"}
    assert dataset.problems == (
        "images with two different labels, left out (1): 4.jpg (a and b)",
        "repeats of an image, counted once (1): 2.jpg",
    )


def test_everything_left_out_is_reported(tmp_path):
    table = TABLE.replace(",nv,", ",,").replace("bcc", "wart") + "HAM_4,ISIC_0000005,df,3\n"
    dataset = read_dataset(lay_out(tmp_path, [*IMAGES, "extra.jpg"], t__csv=table))
    assert [problem.split("t.csv: ")[1] for problem in dataset.problems] == [
        "images missing, left out (1): ISIC_0000005",
        "rows without an image name and exactly one label, left out (1): line 4 ISIC_0000003",
        "images that the table does not list, left out (1): extra.jpg",
        "labels that are no known diagnosis (1): wart",
    ]


def test_a_row_with_two_marks_gets_no_label(tmp_path):
    table = ONE_HOT.replace("0003,0.0", "0003,1.0")
    dataset = read_dataset(lay_out(tmp_path, t__csv=table))
    assert IMAGES[2] not in labels(dataset)
    assert "line 4 ISIC_0000003" in dataset.problems[0]


@pytest.mark.parametrize(
    ("images", "tables", "message"),
    [
        ([], {"part_1__zip": "PK"}, "no images found; unpack the .zip files"),
        (IMAGES, {"a__csv": TABLE, "b__csv": ONE_HOT}, "several label tables"),
        (["images/a.jpg"], {"t__xlsx": "PK"}, "no label table.*t.xlsx, save it as CSV"),
        (["part_1/a.jpg", "part_2/b.jpg"], {}, "no label table, and no folder for each class"),
        (["train/mel/a.jpg", "test/mel/b.jpg"], {}, "parts of a split, not classes"),
        (["x/a.jpg", "y/a.jpg"], {"t__csv": "image,label\na,mel\n"}, "line 2: 'a' could be"),
        (IMAGES, {"t__csv": TABLE.replace(",nv", ',"nv')}, "misplaced quote"),
        (IMAGES, {"t__csv": TABLE.replace("45.0", "45,0")}, "line 5 has more cells"),
        (IMAGES, {"t__csv": TABLE.replace(",age", ",dx")}, "two columns are called 'dx'"),
        (IMAGES, {"t__csv": TABLE.replace("nv", "nævus").encode("cp1252")}, "line 4 is not UTF-8"),
        (["other.jpg"], {"t__csv": TABLE}, "no labelled images.*images missing"),
    ],
)
def test_an_ambiguous_layout_names_its_cause(tmp_path, images, tables, message):
    with pytest.raises(DataError, match=message):
        read_dataset(lay_out(tmp_path, images, **tables))


def test_a_new_image_of_a_learned_lesion_is_not_held_out(tmp_path):
    dataset = read_dataset(lay_out(tmp_path, t__csv=TABLE))
    key = {sample.path.name: sample.key for sample in dataset.samples}
    split = Split("lesion", 0, {key[IMAGES[0]]: "train", key[IMAGES[2]]: "test"})
    assert sorted(sample.path.name for sample in split.held_out(dataset)) == IMAGES[2:]
    assert Split.from_json(split.to_json()) == split


def test_an_accent_typed_two_ways_is_one_label(tmp_path):
    table = f"image,dx\n{IMAGES[0]},c\u00e1ncer\n{IMAGES[1]},ca\u0301ncer\n"
    assert read_dataset(lay_out(tmp_path, IMAGES[:2], t__csv=table)).labels == ("c\u00e1ncer",)


def metadata(dataset):
    return [sample.metadata for sample in sorted(dataset.samples, key=lambda sample: sample.path)]


@pytest.mark.parametrize("kind", SAVED_AGAIN)
def test_metadata_saved_again_reads_the_same(tmp_path, kind):
    table = """image_id,dx,age,sex,localization,dataset
ISIC_0000001,mel,80.0,male,lower extremity,vidir_modern
ISIC_0000002,mel,0.0,female,back,rosendahl
ISIC_0000003,nv,,unknown,unknown,
"""
    dataset = read_dataset(lay_out(tmp_path, IMAGES[:3], t__csv=SAVED_AGAIN[kind](table)))
    assert dataset.problems == ()
    assert metadata(dataset) == [
        Metadata("vidir_modern", "male", 80, "lower extremity"),
        Metadata("rosendahl", "female", 0, "back"),
        Metadata(),
    ]


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("Gender", "F", Metadata(sex="female")),
        ("sex", "Not recorded", Metadata()),
        ("Age (years)", "85+", Metadata(age=85)),
        ("age", "45 Years", Metadata(age=45)),
        ("age", "N/A", Metadata()),
        ("Body site", "Upper\u00a0 Arm", Metadata(site="upper arm")),
    ],
)
def test_metadata_as_people_type_it(tmp_path, column, cell, expected):
    table = f"image,dx,{column}\n{IMAGES[0]},nv,{cell}\n"
    dataset = read_dataset(lay_out(tmp_path, IMAGES[:1], t__csv=table))
    assert (metadata(dataset), dataset.problems) == ([expected], ())


def test_isic_metadata_comes_from_the_table_beside_the_ground_truth(tmp_path):
    beside = "image,age_approx,anatom_site_general,sex\nISIC_0000002,55.0,head/neck,female\n"
    dataset = read_dataset(lay_out(tmp_path, truth__csv=ONE_HOT, about__csv=beside))
    assert metadata(dataset)[:2] == [Metadata(), Metadata(None, "female", 55, "head/neck")]


def test_a_side_table_fills_gaps_and_overrules_nothing(tmp_path):
    beside = "image,age\nISIC_0000001,5\nISIC_0000003,6\n"
    dataset = read_dataset(lay_out(tmp_path, t__csv=TABLE, about__csv=beside))
    assert [about.age for about in metadata(dataset)] == [80, 80, 6, 45]


def test_sex_coded_as_a_number_is_not_a_class(tmp_path):
    table = ONE_HOT.replace("\n", ",1\n").replace("DF,1", "DF,sex")
    assert labels(read_dataset(lay_out(tmp_path, t__csv=table))) == LABELS


def test_unreadable_metadata_is_reported_and_costs_no_image(tmp_path):
    table = TABLE.replace("45.0", "1975").replace("nv,", "nv,old")
    dataset = read_dataset(lay_out(tmp_path, t__csv=table))
    assert [about.age for about in metadata(dataset)] == [80, 80, None, None]
    (problem,) = dataset.problems
    assert problem.endswith("taken as unknown (2): line 4 age 'old', line 5 age '1975'")
