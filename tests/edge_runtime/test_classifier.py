import dataclasses
import io
import json
import pickle
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, Popen

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from convert.graph import Graph
from edge_runtime import Classifier, ModelError, NamedPhoto, PhotoError
from edge_runtime.answers.triage import Thresholds
from edge_runtime.engines.outputs import Outputs
from edge_runtime.model_file.self_test import pattern
from edge_runtime.model_file.store import find_model, user_folder
from edge_runtime.overlay import draw_gradcam
from train.synthetic import draw_lesion


def parts(classifier):
    with zipfile.ZipFile(classifier.path) as archive:
        fields = json.loads(archive.read("edge-derm.json"))
    return classifier.path.read_bytes()[: fields["graph_bytes"]], fields


def with_metadata(classifier, path, **changes):
    graph, fields = parts(classifier)
    path.write_bytes(graph)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("edge-derm.json", json.dumps(fields | changes))
    return path


def test_the_example_gets_a_full_answer(classifier, example):
    answer = classifier.predict(example)
    chances = answer.probabilities
    assert list(chances) == ["akiec", "bcc", "bkl", "df", "mel", "nv", "scc", "vasc"]
    assert sum(chances.values()) == pytest.approx(1, abs=1e-5)
    assert len(set(chances.values())) == 8, "the ISIC scorer counts a tie as wrong"
    assert (answer.top, answer.triage, answer.model) == ("nv", "review", "lite-int8")
    assert answer.differential[0] == ("nv", chances["nv"])
    assert answer.malignant_probability == pytest.approx(
        chances["mel"] + chances["bcc"] + chances["akiec"] + chances["scc"]
    )


def test_a_prediction_is_frozen_and_can_cross_processes(classifier, example):
    answer = classifier.predict(example)
    with pytest.raises(dataclasses.FrozenInstanceError):
        answer.top = "nv"
    with pytest.raises(TypeError):
        answer.probabilities["mel"] = 0
    assert pickle.loads(pickle.dumps(answer)) == answer


def test_whatever_holds_a_photo_gives_one_answer_and_a_name(classifier, tmp_path):
    image = draw_lesion("nv", seed=1)
    image.save(path := tmp_path / "a.png")
    content = path.read_bytes()
    with (
        path.open("rb") as file,
        Image.open(path) as opened,
        Popen(["cat", path], stdout=PIPE) as cat,
    ):
        names_and_sources = [
            *((str(path), source) for source in (path, str(path), file, opened)),
            *(("<bytes>", kind(content)) for kind in (bytes, bytearray, memoryview, io.BytesIO)),
            *(("<array>", np.asarray(image.convert(mode))) for mode in ("RGB", "RGBA")),
            ("<bytes>", cat.stdout),
            ("<image>", image),
            ("left arm", NamedPhoto("left arm", content)),
        ]
        names, sources = zip(*names_and_sources, strict=True)
        *answers, wrong = classifier.predict_many([*sources, 7])
    assert tuple(answer.image for answer in answers) == names
    assert [answer.probabilities for answer in answers] == [answers[0].probabilities] * len(names)
    assert str(wrong) == "<int>: this is no kind of photo"
    assert classifier.predict(content, name="mine").image == "mine"
    for one in (path, content, image, np.asarray(image), np.asarray(image)[None]):
        assert [answer.scores for answer in classifier.predict_many(one)] == [answers[0].scores]


def test_combine_takes_a_batch_as_it_comes(classifier, harmless):
    assert classifier.combine(classifier.predict_many([harmless] * 2)).triage == "routine"
    assert classifier.combine(classifier.predict_many([harmless, "gone.jpg"])).triage == "review"
    with pytest.raises(PhotoError, match=r"gone\.jpg: no such file"):
        classifier.combine(classifier.predict_many(["gone.jpg"]))


def test_batches_and_threads_give_the_single_answers_in_order(classifier):
    photos = [np.asarray(draw_lesion(label, 0)) for label in ("nv", "mel", "vasc", "bcc")] * 5
    expected = [classifier.predict(photo) for photo in photos]
    *answers, failure = Classifier("lite", threads=3).predict_many([*photos, b""])
    assert answers == expected
    assert isinstance(failure, PhotoError) and failure.cause == "the file is empty"
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(classifier.predict, photos)) == expected


@given(st.floats(0, 1) | st.none())
def test_nothing_is_routine_without_fitted_thresholds(probability):
    expected = "urgent" if probability is not None and probability >= 0.5 else "review"
    assert Thresholds().triage(probability) == expected


def test_fitted_thresholds_allow_routine_but_never_for_nan():
    levels = [Thresholds(0.4, 0.05).triage(p) for p in (0.04, 0.05, 0.4, float("nan"))]
    assert levels == ["routine", "review", "urgent", "review"]


@pytest.mark.parametrize("centre", [(0.27, 0.3), (0.73, 0.3), (0.27, 0.7), (0.73, 0.7)])
def test_the_heat_follows_the_lesion(classifier, centre):
    photo = np.asarray(draw_lesion("vasc", seed=0, centre=centre))
    answer = classifier.predict(photo)
    heat = answer.gradcam("vasc") ** 2
    cells = (np.arange(7) + 0.5) / 7
    found = (heat.sum(0) @ cells / heat.sum(), heat.sum(1) @ cells / heat.sum())
    assert found == pytest.approx(centre, abs=0.12)

    overlay = np.asarray(draw_gradcam(photo, answer, "vasc"))[:450].astype(int)
    greening = overlay[..., 1] - photo[..., 1]
    row, column = np.unravel_index(greening.argmax(), greening.shape)
    assert (column / 600, row / 450) == pytest.approx(centre, abs=0.2)


def test_the_overlay_is_upright(classifier, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    draw_lesion("nv", 0).save(path := tmp_path / "a.jpg", exif=exif)
    assert draw_gradcam(path, classifier.predict(path)).size == (450, 600 + 72)


def test_a_figure_with_no_heat_says_so(classifier, example, monkeypatch):
    texts, answer = [], classifier.predict(example)
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda _, place, text, *a: texts.append(text))
    for maps in (answer.class_maps, 0 * answer.class_maps):
        draw_gradcam(example, dataclasses.replace(answer, class_maps=maps))
    titles = [text.split(" for nv")[0] for text in texts if "Grad-CAM" in text]
    assert titles == ["Grad-CAM", "No Grad-CAM map"]


def test_the_packaged_model_is_small_and_says_where_it_came_from(classifier):
    assert classifier.path.stat().st_size <= 6_000_000
    assert classifier.info.licence == "CC-BY-NC-4.0"
    assert classifier.info.trained_on.startswith("HAM10000")


def test_other_kernels_pass_the_self_test(classifier):
    reference = Interpreter(
        str(classifier.path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    outputs = reference.get_signature_runner()(image=pattern(224)[None])
    assert classifier.info.self_test.accepts(Outputs(**{k: v[0] for k, v in outputs.items()}))


def test_a_changed_byte_or_a_cut_anywhere_in_the_graph_is_refused(classifier, tmp_path):
    whole, path = classifier.path.read_bytes(), tmp_path / "damaged.tflite"

    @given(st.integers(0, len(parts(classifier)[0]) - 1))
    def check(position):
        flipped = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
        for content in (flipped, whole[:position]):
            path.write_bytes(content)
            with pytest.raises(ModelError, match=r"damaged\.tflite: .*(damaged|not a TFLite)"):
                Classifier(path)

    check()


def test_a_format_1_file_still_answers_and_calls_nothing_routine(classifier, example, tmp_path):
    old = Graph.from_bytes(parts(classifier)[0])
    del old.outputs["checks"]
    old.drop_unused()
    (path := tmp_path / "old.tflite").write_bytes(graph := old.to_bytes())
    fields = parts(classifier)[1]
    for added in ("checks", "min_side", "candidate_floors", "branches", "framing", "photo_types"):
        del fields[added]
    del fields["close_ups"], fields["context"], fields["close_up_weight"]
    del fields["self_test"]["checks"], fields["self_test"]["map_tolerance"]
    fields |= {"format_version": 1, "graph_bytes": len(graph), "graph_crc32": zlib.crc32(graph)}
    fields["thresholds"] = {"urgent_from": 0.5, "routine_below": None}
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("edge-derm.json", json.dumps(fields))
    answer = Classifier(path).predict(example)
    assert answer.probabilities == pytest.approx(classifier.predict(example).probabilities)
    assert (answer.triage, len(answer.candidates)) == ("review", 8)


def test_the_self_test_covers_the_checks_and_a_slight_fault_in_the_maps(classifier):
    right = classifier.runner.engine.run(pattern(224))
    assert classifier.info.self_test.accepts(right)
    assert not classifier.info.self_test.accepts(right._replace(class_maps=1.2 * right.class_maps))
    for wrong in (None, np.zeros_like(right.checks), right.checks * np.nan):
        assert not classifier.info.self_test.accepts(right._replace(checks=wrong))


def test_a_model_without_our_metadata_is_refused(classifier, tmp_path):
    (tmp_path / "plain.tflite").write_bytes(parts(classifier)[0])
    with pytest.raises(ModelError, match=r"plain\.tflite: no edge-derm metadata"):
        Classifier(tmp_path / "plain.tflite")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 4}, "model format 4 needs a newer edge-derm"),
        ({"thresholds": {"urgent_from": 0.2, "routine_below": 0.3}}, "thresholds must rise"),
        ({"framing": "crop"}, "an unknown framing"),
        ({"close_ups": None}, "each photo type needs its thresholds"),
        ({"labels": ["mel"], "malignant": [], "context": {}}, "labels do not match"),
        ({"malignant": ["wart"]}, "metadata is damaged"),
        ({"thresholds": None}, "metadata is damaged"),
        ({"input_size": 100}, "LiteRT cannot run this model"),
        ({"self_test": {"probabilities": [0] * 8, "class_maps": [1] * 392}}, "fails its self-test"),
    ],
)
def test_wrong_metadata_is_refused(classifier, tmp_path, changes, message):
    with pytest.raises(ModelError, match=message):
        Classifier(with_metadata(classifier, tmp_path / "m.tflite", **changes))


def test_without_malignant_labels_every_photo_goes_to_review(classifier, example, tmp_path):
    model = with_metadata(classifier, tmp_path / "m.tflite", malignant=[], added_later=1)
    answer = Classifier(model).predict(example)
    assert (answer.malignant_probability, answer.triage) == (None, "review")


def test_names_resolve_to_the_package_then_the_folder_then_the_store(
    classifier, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDGE_DERM_HOME", str(tmp_path / "store"))
    with pytest.raises(ModelError, match="edge-derm convert fm6 --quantize int8"):
        find_model("fm6")
    user_folder().mkdir()
    (tmp_path / "store/fm6-int8.tflite").touch()
    assert find_model("fm6") == tmp_path / "store/fm6-int8.tflite"
    (tmp_path / "fm6-int8.tflite").touch()
    (tmp_path / "lite-int8.tflite").touch()
    assert find_model("fm6").absolute() == tmp_path / "fm6-int8.tflite"
    assert find_model("lite") == classifier.path
