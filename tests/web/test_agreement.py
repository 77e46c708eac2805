"""The app's pixels, rules and answers against Python's."""

import base64
import io
import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from benchmarks.studies.browser import answers_in, chosen
from benchmarks.studies.framing import through_a_clip_on
from convert.web import write_site
from edge_runtime import Classifier
from edge_runtime.answers.triage import Rules, Thresholds
from edge_runtime.answers.verdict import flags_for, photo_type_for, verdict
from edge_runtime.engines.outputs import Outputs
from edge_runtime.model_file.self_test import pattern
from edge_runtime.model_file.store import DEFAULT_MODEL
from edge_runtime.photo import prepare

TOLERANCE = 0.03
# What stores an upright picture so that each EXIF orientation restores it.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def save_turned(image, orientation, path, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.transpose(STORED[orientation]).save(path, exif=exif, **options)
    return path


def as_array(encoded):
    return np.frombuffer(base64.b64decode(encoded), np.uint8).reshape(224, 224, -1)[..., :3]


def pixels_in(page, photos, framing="whole"):
    """For each photo, what the network gets and what the page shows, both at 224 x 224."""
    script = """async ([input, framing]) => {
      const { prepare } = await import("./photo.js");
      const encoded = (bytes) => btoa([...bytes].map((b) => String.fromCharCode(b)).join(""));
      return Promise.all([...input.files].map(async (file) => {
        const { pixels, upright } = await prepare(file, 224, framing);
        const image = Object.assign(new Image(), { src: URL.createObjectURL(upright) });
        await image.decode();
        const context = new OffscreenCanvas(224, 224).getContext("2d");
        context.drawImage(image, 0, 0, 224, 224);
        return [encoded(pixels), encoded(context.getImageData(0, 0, 224, 224).data)];
      }));
    }"""
    return [
        [as_array(part) for part in pair]
        for pair in page.evaluate(script, [chosen(page, photos), framing])
    ]


def distance(pixels, photo, framing="whole"):
    return abs(pixels.astype(int) - prepare(photo, 224, framing)).mean()


def assert_same_answers(answers, photos, classifier):
    for answer, photo in zip(answers, photos, strict=True):
        expected = classifier.predict(photo)
        assert tuple(answer["flags"]) == expected.flags, photo.name
        if expected.flags:
            assert (answer["triage"], answer["probabilities"]) == ("unassessable", None)
            continue
        assert answer["photo_type"] == expected.photo_type, photo.name
        limits = filter(
            None, asdict(classifier.info.rules_for(expected.photo_type).thresholds).values()
        )
        probabilities = pytest.approx(dict(expected.probabilities), abs=TOLERANCE)
        assert answer["probabilities"] == probabilities, photo.name
        risks = answer["malignant_probability"], expected.malignant_probability
        assert risks[0] == pytest.approx(risks[1], abs=TOLERANCE), photo.name
        if not any(min(risks) <= limit <= max(risks) for limit in limits):
            assert answer["triage"] == expected.triage, photo.name
        maps = np.stack([answer["class_maps"][label] for label in classifier.info.labels], -1)
        assert np.linalg.norm(maps - expected.class_maps) < 0.1 * np.linalg.norm(maps), photo.name


@pytest.fixture(scope="module")
def lopsided(example):
    """No turn or flip leaves it alike."""
    with Image.open(example) as image:
        marked = image.resize((640, 480))
    marked.paste((0, 0, 255), (0, 0, 300, 150))
    return marked


@pytest.fixture(scope="module")
def real_photos(real_data, tmp_path_factory):
    """As published, turned every way, and in a phone's wide colours."""
    folder = tmp_path_factory.mktemp("real")
    published = sorted((real_data / "full_size").glob("*.jpg"))
    photos = published + sorted((real_data / "other_clinics").glob("*.jpg"))[::6]
    wide = (real_data / "formats" / "DisplayP3-v4.icc").read_bytes()
    for index, photo in enumerate(photos[::2]):
        with Image.open(photo) as image:
            path, orientation = folder / photo.name, 2 + index % 7
            if index % 2:
                image = ImageCms.profileToProfile(
                    image, ImageCms.createProfile("sRGB"), io.BytesIO(wide)
                )
            profile = wide if index % 2 else None
            photos.append(save_turned(image, orientation, path, quality=92, icc_profile=profile))
    return photos + sorted((real_data / "phone_photos").glob("*.jpg"))[::12]


def test_real_photos_get_pythons_answers_with_the_network_off(new_app, real_photos, classifier):
    app = new_app().start()
    app.go_offline()
    answers = answers_in(app.start().page, real_photos)
    assert {answer["build"] for answer in answers} == {"threaded"}
    assert {answer["triage"] for answer in answers} == {
        "urgent",
        "review",
        "routine",
        "unassessable",
    }
    assert_same_answers(answers, real_photos, classifier)


def test_a_browser_with_no_service_worker_gets_them_too(new_app, real_photos, classifier):
    app = new_app(service_workers="block").start()
    assert app.text("#offline").startswith("Not stored for offline use")
    answers = answers_in(app.page, real_photos[::4])
    assert {answer["build"] for answer in answers} == {"compat"}
    assert_same_answers(answers, real_photos[::4], classifier)


def test_the_network_and_the_user_both_see_the_photo_upright(app, lopsided, tmp_path):
    kinds = [(turn, "jpg") for turn in STORED] + [(6, "png"), (8, "webp"), (7, "webp")]
    photos = [save_turned(lopsided, turn, tmp_path / f"{turn}.{suffix}") for turn, suffix in kinds]
    for photo, (pixels, shown) in zip(photos, pixels_in(app.page, photos), strict=True):
        assert distance(pixels, photo) < 0.001, photo.name
        assert distance(shown, np.asarray(lopsided)) < 4, photo.name


def test_each_way_of_shrinking_gives_pillows_pixels(app, lopsided, tmp_path):
    sizes = {
        "enlarged.jpg": (170, 150),
        "whole.jpg": (440, 330),
        "one row dropped.jpg": (600, 450),
        "tall quarter.jpg": (901, 1603),
        "eighth.jpg": (2403, 1805),
        "reduced.bmp": (2101, 1403),
        "reduced unevenly.bmp": (2803, 901),
    }
    for name, size in sizes.items():
        lopsided.resize(size).save(tmp_path / name)
    lopsided.convert("L").save(tmp_path / "grey.jpg")
    lopsided.save(tmp_path / "progressive.jpg", progressive=True)
    (tmp_path / "motion.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes() + b"ftypmp42" * 99)
    holed = lopsided.convert("RGBA")
    holed.paste((255, 255, 255, 0), (300, 200, 400, 300))
    holed.save(tmp_path / "holed.png")
    photos = sorted(tmp_path.iterdir())
    for photo, (pixels, _) in zip(photos, pixels_in(app.page, photos), strict=True):
        assert distance(pixels, photo) < 0.001, photo.name


@pytest.fixture(scope="module")
def surrounded(lopsided, example, tmp_path_factory):
    """Through a clip-on dermatoscope at three sizes and turned, and inside borders."""
    folder = tmp_path_factory.mktemp("surrounded")
    clip_on = Image.fromarray(through_a_clip_on(prepare(example, 450)))
    for width in (800, 1920, 4000):
        clip_on.resize((width, width * 9 // 16)).save(folder / f"{width}.jpg", quality=92)
    ImageOps.expand(lopsided, (200, 30, 0, 90), "white").save(folder / "white.png")
    save_turned(ImageOps.expand(lopsided, (500, 0, 60, 10), "navy"), 6, folder / "turned.jpg")
    return sorted(folder.iterdir())


def test_trimming_gives_pythons_pixels(app, surrounded, example):
    photos = [*surrounded, example]
    for photo, (pixels, _) in zip(photos, pixels_in(app.page, photos, "trim"), strict=True):
        assert distance(pixels, photo, "trim") < 0.001, photo.name
        assert (distance(pixels, photo) > 5) == (photo != example)


def test_the_default_model_gives_pythons_answers(new_app, surrounded, real_photos, tmp_path):
    write_site(DEFAULT_MODEL, tmp_path)
    app = new_app(tmp_path / "plus-int8-web").start()
    assert "if you have one" in app.text("#equipment")
    photos = [*surrounded[:2], *real_photos[:3], *real_photos[-3:]]
    answers = answers_in(app.page, photos)
    assert {answer["photo_type"] for answer in answers} >= {"dermoscopy", "close_up"}
    assert_same_answers(answers, photos, Classifier())


def test_colour_profiles_give_pillows_pixels(app, lopsided, real_data, tmp_path):
    with Image.open(real_data / "formats" / "pil_sample_rgb.jpg") as sample:
        profiles = {"sampled": sample.info["icc_profile"]}
    profiles |= {path.stem: path.read_bytes() for path in (real_data / "formats").glob("*.icc")}
    for name, profile in profiles.items():
        for suffix in ("jpg", "png", "webp"):
            lopsided.save(tmp_path / f"{name}.{suffix}", icc_profile=profile)
    photos = [*tmp_path.iterdir(), real_data / "formats" / "basn2c08.png"]  # It has a gamma.
    assert len(photos) == 10
    for photo, (pixels, _) in zip(photos, pixels_in(app.page, photos), strict=True):
        assert distance(pixels, photo) < 0.001, photo.name


def test_a_browser_that_cannot_reduce_a_jpeg_comes_close(app, example):
    app.page.evaluate("() => { window.kept = ImageDecoder; delete window.ImageDecoder; }")
    ((pixels, _),) = pixels_in(app.page, [example])
    app.page.evaluate("() => { window.ImageDecoder = kept; }")
    assert 0 < distance(pixels, example) < 1


def verdict_vectors(lite):
    """Random scores, and scores and measures on each limit and just to either side."""
    random = np.random.default_rng(0)
    both = replace(lite, close_ups=Rules(Thresholds(0.2, None), dict.fromkeys(lite.labels, 0.1)))
    lite = replace(lite, framing="whole", photo_types=("dermoscopy",), close_ups=None)
    plain = replace(lite, checks=(), min_side=0, candidate_floors={}, thresholds=Thresholds())
    for info, kind in (
        (lite, []),
        (plain, []),
        (replace(lite, malignant=()), []),
        (both, [0]),
        (both, [1]),
    ):
        passing = [*(check.limit - 1 for check in info.checks), *kind]
        edges = [*asdict(lite.thresholds).values(), 0.5, *lite.candidate_floors.values()]
        rows = [*random.dirichlet([0.3] * 8, 30).tolist(), [1 / 8] * 8, [0.6, 0.6, *[0] * 6]]
        for edge in edges:
            for melanoma in (np.nextafter(edge, 0), edge, np.nextafter(edge, 1)):
                rows.append([0, 0, 0, 0, float(melanoma), 1 - edge, 0, 0])
        for scores in rows:
            yield info, scores, passing, 450
        for short_side in (info.min_side - 1, info.min_side):
            yield info, rows[0], [measure + 2 for measure in passing], short_side
        for index, check in enumerate(info.checks):
            for measure in (check.limit, float(np.nextafter(check.limit, np.inf)), float("nan")):
                yield info, rows[0], [*passing[:index], measure, *passing[index + 1 :]], 450


def test_the_rules_give_pythons_verdicts(app, classifier):
    vectors, expected = [], []
    for info, scores, measures, short_side in verdict_vectors(classifier.info):
        rules = json.dumps(asdict(replace(info, self_test=None)))
        vectors.append([rules, json.dumps(scores), measures, short_side])
        by_label = dict(zip(info.labels, scores, strict=True))
        flags = flags_for(info, measures, short_side)
        fields = verdict(info, by_label, flags, photo_type_for(info, measures))
        del fields["scores"]
        expected.append(json.loads(json.dumps(fields)))
    script = """async (vectors) => {
      const { flagsFor, photoTypeFor, verdict } = await import("./verdict.js");
      return vectors.map(([rules, scores, measures, shortSide]) => {
        const info = JSON.parse(rules);
        const flags = flagsFor(info, measures, shortSide);
        return verdict(info, JSON.parse(scores), flags, photoTypeFor(info, measures));
      });
    }"""
    for found, fields in zip(app.page.evaluate(script, vectors), expected, strict=True):
        risk = pytest.approx(fields["malignant_probability"], abs=1e-12)
        assert found == fields | {"malignant_probability": risk}
    assert len({fields["triage"] for fields in expected}) == 4


def test_the_self_test_is_pythons(app, classifier):
    self_test = classifier.info.self_test
    right = {n: np.array(getattr(self_test, n)) for n in ("probabilities", "class_maps", "checks")}
    allowed = 2 + 0.25 * abs(right["checks"])
    map_error = self_test.map_tolerance * right["class_maps"]
    errors = {"probabilities": 0.3, "class_maps": map_error, "checks": allowed}
    vectors = [right] + [
        right | {name: values}
        for name, error in errors.items()
        for values in (
            right[name] + 0.99 * error,
            right[name] - 1.01 * error,
            np.append(right[name][1:], np.nan),
            right[name][1:],
        )
    ]
    script = """async ([expected, vectors]) => {
      const { accepts, pattern } = await import("./self-test.js");
      return [vectors.map((outputs) => accepts(expected, outputs)), [...pattern(224)].join()];
    }"""
    as_lists = [{name: values.tolist() for name, values in vector.items()} for vector in vectors]
    accepted, pixels = app.page.evaluate(script, [asdict(self_test), as_lists])
    assert accepted == [self_test.accepts(Outputs(features=None, **vector)) for vector in vectors]
    assert sum(accepted) == 4
    assert pixels == ",".join(map(str, pattern(224).ravel().tolist()))
