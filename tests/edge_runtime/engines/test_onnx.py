"""ONNX model files, made from a small graph that holds every kind of operator."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

from convert.graph import RELU, SAME, VALID, Graph, Operator, Tensor, constant
from convert.to_onnx import writer
from convert.to_onnx.writer import write_onnx
from edge_runtime import Classifier, ModelError
from edge_runtime.answers.refusal import Check
from edge_runtime.datasets import read_dataset
from edge_runtime.engines import onnx_runtime
from edge_runtime.engines.litert import Engine
from edge_runtime.engines.onnx_runtime import OnnxEngine
from edge_runtime.errors import CheckFailedError
from edge_runtime.model_file import read_info, read_split, write_model
from edge_runtime.model_file.self_test import SelfTest, pattern
from edge_runtime.photo import prepare
from train.evaluation.outcomes import Outcomes

TENSORRT, CUDA, CPU = onnx_runtime.PROVIDERS.values()


def every_operator(token_scale=1000):
    """Its tokens are large enough for their squares to overflow float16."""
    graph, random = Graph(Tensor((1, 224, 224, 3), "uint8"), {}), np.random.default_rng(0)

    def add(kind, inputs, shape=None, options=None, version=1):
        inputs = [x if isinstance(x, Tensor) else constant(x, "int32") for x in inputs]
        result = Tensor(shape or inputs[0].shape)
        graph.operators.append(Operator(kind, inputs, [result], options, version))
        return result

    def weights(*shape, scale=0.3):
        return constant(scale * random.standard_normal(shape))

    def mean(x, axes, shape):
        return add("MEAN", [x, axes], shape, schema.ReducerOptionsT(len(shape) == len(x.shape)))

    x = add("MUL", [add("CAST", [graph.image]), weights(224, 3, scale=0.01)])
    stem = [x, weights(8, 5, 4, 3), weights(8)]
    x = add("CONV_2D", stem, (1, 75, 112, 8), schema.Conv2DOptionsT(SAME, 2, 3, RELU))
    x = add("PAD", [x, [[0, 0], [1, 0], [2, 3], [0, 0]]], (1, 76, 117, 8))
    options = schema.DepthwiseConv2DOptionsT(VALID, 3, 2, 2, schema.ActivationFunctionType.RELU6)
    x = add("DEPTHWISE_CONV_2D", [x, weights(1, 2, 3, 16), weights(16)], (1, 38, 39, 16), options)
    x = add("AVERAGE_POOL_2D", [x], (1, 13, 13, 16), schema.Pool2DOptionsT(SAME, 3, 3, 4, 5))
    x = add("MAX_POOL_2D", [x], (1, 7, 7, 16), schema.Pool2DOptionsT(SAME, 2, 2, 2, 2))
    x = add("MUL", [x, add("LOGISTIC", [mean(x, [1, 2], (1, 1, 1, 16))])])
    x = add("HARD_SWISH", [add("SUB", [x, weights(16)])])
    ends = [add(kind, [x, weights(7, 7, 16)]) for kind in ("MAXIMUM", "MINIMUM")]
    cnn = add("DIV", [add("RELU6", ends[:1]), add("ADD", [add("ABS", ends[1:]), constant(1)])])

    tokens = add("MUL", [add("RESHAPE", [x, [1, 49, 16]], (1, 49, 16)), constant(token_scale)])
    variance = add("ADD", [mean(add("MUL", [tokens, tokens]), -1, (1, 49, 1)), constant(1e-6)])
    tokens = add("MUL", [tokens, add("RSQRT", [variance])])
    dense = [tokens, weights(24, 16), weights(24)]
    rows = add("FULLY_CONNECTED", dense, (49, 24), schema.FullyConnectedOptionsT())
    rows = add("RESHAPE", [rows, [1, 49, 3, 8]], (1, 49, 3, 8))
    heads = add("TRANSPOSE", [rows, [0, 2, 1, 3]], (1, 3, 49, 8))
    query, key, value = parts = [Tensor((1, 1, 49, 8)) for _ in range(3)]
    split = [constant(1, "int32"), heads]
    graph.operators.append(Operator("SPLIT", split, parts, schema.SplitOptionsT(3)))
    scores = add("BATCH_MATMUL", [query, key], (1, 1, 49, 49), schema.BatchMatMulOptionsT(0, 1))
    shares = add("SOFTMAX", [scores], options=schema.SoftmaxOptionsT(0.5))
    x = add("BATCH_MATMUL", [shares, value], value.shape, schema.BatchMatMulOptionsT())
    for approximate in (False, True):
        x = add("GELU", [x], options=schema.GeluOptionsT(approximate))
    bounds = [[0, 0, 5, 1], [0, 1, 0, -1], [1, 1, 1, 2]]
    masks = schema.StridedSliceOptionsT(beginMask=4, endMask=5, shrinkAxisMask=2)
    x = add("STRIDED_SLICE", [x, *bounds], (1, 49, 3), masks)
    x = add("RELU", [add("SLICE", [x, [0, 0, 1], [1, -1, 2]], (1, 49, 2))])
    vit = add("RESHAPE", [x, [1, 7, 7, 2]], (1, 7, 7, 2))

    last = add("CONCATENATION", [cnn, vit], (1, 7, 7, 18), schema.ConcatenationOptionsT(-1))
    head = [last, weights(8, 1, 1, 18), weights(8)]
    maps = add("CONV_2D", head, (1, 7, 7, 8), schema.Conv2DOptionsT(VALID, 1, 1))
    logits, features = mean(maps, [1, 2], (1, 8)), mean(last, [1, 2], (1, 18))
    probe = [features, weights(2, 18), weights(2)]
    graph.outputs = {
        "probabilities": add("SOFTMAX", [logits], options=schema.SoftmaxOptionsT(1)),
        "class_maps": maps,
        "features": features,
        "checks": add("FULLY_CONNECTED", probe, (1, 2), schema.FullyConnectedOptionsT()),
    }
    return graph


def write_float(graph, path, like):
    content = graph.to_bytes()
    self_test = SelfTest.expecting(Engine(content, 1).run(pattern(224)))
    info = replace(like.info, checks=(Check("blurred", 1000),), self_test=self_test)
    write_model(path, content, info, read_split(like.path))
    return path


@pytest.fixture(scope="module")
def source(classifier, tmp_path_factory):
    return write_float(every_operator(), tmp_path_factory.mktemp("onnx") / "m.tflite", classifier)


@pytest.fixture(scope="module")
def model(source):
    write_onnx(source, "fp16", path := source.with_name("m-fp16.onnx"))
    return path


def test_float_onnx_gives_every_output_of_litert(source, example, tmp_path):
    write_onnx(source, "none", path := tmp_path / "m.onnx")
    pixels = prepare(example, 224)
    expected, found = (Classifier(each).runner.engine.run(pixels) for each in (source, path))
    for name in ("probabilities", "class_maps", "features", "checks"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=2e-5)


def test_infer_runs_the_fp16_file(edge_derm, source, model, example):
    done = edge_derm("infer", example, example, "--json", "--model", model)
    expected = Classifier(source).predict(example)
    assert (done.status, done.err, len(done.lines)) == (0, "", 2)
    answer = done.lines[0]
    assert (answer["model"], answer["backend"], answer["whole_graph"]) == (model.name, "cpu", True)
    assert answer["probabilities"] == pytest.approx(expected.probabilities, abs=0.002)


def test_the_metadata_is_the_same_and_any_onnx_tool_reads_it(source, model):
    onnx.checker.check_model(str(model), full_check=True)
    entries = {entry.key: entry.value for entry in onnx.load(model).metadata_props}
    assert json.loads(entries["edge-derm.json"])["labels"] == list(read_info(source).labels)
    info = read_info(model)
    own = {name: getattr(info, name) for name in ("name", "quantisation", "plan", "measured")}
    assert info == replace(read_info(source), **own)
    assert (info.quantisation, info.measured, read_split(model)) == (
        "fp16",
        None,
        read_split(source),
    )


def test_true_float16_arithmetic_does_not_overflow(source, model, example):
    """ONNX Runtime's CPU provider widens float16, and a GPU does not. Nor does this evaluator."""
    from onnx.reference import ReferenceEvaluator

    pixels, evaluator = prepare(example, 224), ReferenceEvaluator(str(model))
    values = evaluator.run(None, {"image": pixels[None]}, intermediate=True)
    convolved = [value.dtype for name, value in values.items() if name.startswith("Conv")]
    assert convolved == [np.float16, np.float16, np.float32]
    expected = Engine(source, 1).run(pixels)
    np.testing.assert_allclose(values["class_maps"][0], expected.class_maps, atol=0.02)


def test_weights_beyond_float16_are_not_written(classifier, tmp_path):
    source = write_float(every_operator(token_scale=1e6), tmp_path / "m.tflite", classifier)
    with pytest.raises(CheckFailedError, match=r"m\.onnx: not written: .*Try --quantize none"):
        write_onnx(source, "fp16", tmp_path / "m.onnx")
    assert list(tmp_path.iterdir()) == [source]


def test_the_gate_scores_the_file_and_can_refuse_it(source, synthetic_data, tmp_path, monkeypatch):
    samples = read_dataset(synthetic_data).samples[::3]
    info = read_info(source)
    scores = writer.classify_samples(Classifier(source), samples)
    before = Outcomes.of(samples, scores, info.labels, info.malignant)
    write_onnx(source, "fp16", tmp_path / "good.onnx", samples, before)
    measured = read_info(tmp_path / "good.onnx").measured
    assert (measured["images"], measured["agreement"]) == (len(samples), 1)

    def classify(classifier, samples, right=writer.classify_samples):
        return np.roll(right(classifier, samples), classifier.info.name == "bad.onnx", axis=1)

    monkeypatch.setattr(writer, "classify_samples", classify)
    with pytest.raises(CheckFailedError, match="the top class agrees with float on 0"):
        write_onnx(source, "fp16", tmp_path / "bad.onnx", samples, before)
    assert not (tmp_path / "bad.onnx").exists()


def test_a_cut_or_changed_file_is_refused(model, tmp_path):
    content, path = model.read_bytes(), tmp_path / "damaged.onnx"
    flipped = content[:3000] + bytes([content[3000] ^ 1]) + content[3001:]
    for damaged in (flipped, content[:1], content[:3000], content[:-10], b"\x08" + b"\xff" * 50):
        path.write_bytes(damaged)
        with pytest.raises(ModelError, match=r"damaged\.onnx: .*damaged"):
            Classifier(path)


@pytest.mark.parametrize(
    ("delegate", "message"),
    [
        ("gpu", f"tensorrt: this build of ONNX Runtime has no {TENSORRT}.*cuda: .* has no {CUDA}"),
        ("npu", "an ONNX model runs on auto, cpu, gpu, tensorrt or cuda"),
    ],
)
def test_a_named_provider_never_falls_back(model, delegate, message):
    with pytest.raises(ModelError, match=message):
        Classifier(model, delegate=delegate)


@pytest.fixture
def jetson(monkeypatch, tmp_path):
    """ONNX Runtime with a stand-in for its GPU providers, which a test can make misbehave."""
    runtime = onnx_runtime.onnx_runtime()
    gpu = SimpleNamespace(opened=[], takes_all=True, has_libraries=True)

    class Session(runtime.InferenceSession):
        def __init__(self, path, settings, providers, enable_fallback):
            ((self.provider, options),) = providers
            alone = settings.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
            if alone and not (gpu.takes_all and gpu.has_libraries):
                raise RuntimeError("nodes are assigned to the default CPU EP")
            if options.get("trt_engine_cache_enable") == "True":
                engine = tmp_path / options["trt_engine_cache_path"] / "built.engine"
                if engine.exists() and engine.read_text() != "whole":
                    raise RuntimeError("could not deserialize engine")
                options = options | {"reused": engine.exists()}
                engine.write_text("whole")
            gpu.opened.append(options)
            super().__init__(path, providers=[CPU])

        def get_providers(self):
            return [self.provider, CPU] if gpu.has_libraries else [CPU]

    monkeypatch.setenv("EDGE_DERM_HOME", str(tmp_path / "store"))
    monkeypatch.setattr(runtime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    monkeypatch.setattr(runtime, "InferenceSession", Session)
    return gpu


def test_each_model_keeps_its_tensorrt_engine(jetson, source, model, tmp_path):
    write_onnx(source, "none", other := tmp_path / model.name)
    jetson.opened.clear()
    for path in (model, model, other):
        assert OnnxEngine(path, 1, "tensorrt", {"device_id": "0"}, cache=True).whole_graph
    assert [options["reused"] for options in jetson.opened] == [False, True, False]
    assert jetson.opened[0]["device_id"] == "0"


def test_a_damaged_tensorrt_engine_is_built_again(jetson, model, tmp_path):
    assert onnx_runtime.must_build_engine(model)
    OnnxEngine(model, 1, "tensorrt", {}, cache=True)
    assert not onnx_runtime.must_build_engine(model)
    (engine,) = tmp_path.glob("store/tensorrt/*/built.engine")
    engine.write_text("cut")
    assert OnnxEngine(model, 1, "tensorrt", {}, cache=True).whole_graph
    assert engine.read_text() == "whole"


def test_a_provider_that_takes_part_or_nothing_says_so(jetson, model):
    jetson.takes_all = False
    assert not OnnxEngine(model, 1, "cuda", {}, cache=True).whole_graph
    jetson.has_libraries = False
    with pytest.raises(RuntimeError, match=f"could not start its {CUDA}"):
        OnnxEngine(model, 1, "cuda", {}, cache=True)


def python_as_on_jetpack(root):
    """This Python, with JetPack 6's `packaging` among its system packages."""
    standard = Path(sysconfig.get_path("stdlib"))
    (library := root / "lib" / standard.name).mkdir(parents=True)
    for entry in standard.iterdir():
        if entry.name != "site-packages":
            (library / entry.name).symlink_to(entry)
    install = (sys.executable, "-m", "pip", "install", "-q", "--target", library / "site-packages")
    subprocess.run([*install, "packaging==21.3"], check=True)
    (root / "bin").mkdir()
    return shutil.copy(Path(sys.executable).resolve(), root / "bin/python3")


@pytest.mark.skipif(
    (sys.platform, sys.version_info[:2]) != ("linux", (3, 10)), reason="JetPack 6 has Python 3.10"
)
def test_the_jetson_guide_works_with_jetpacks_pip_and_numpy(edge_derm, model, example, tmp_path):
    root, folder = Path(__file__).parents[3], tmp_path / "opt"
    guide = (root / "docs/jetson.md").read_text().replace("/opt/edge-derm", str(folder))
    make, install = map(shlex.split, re.findall(r"sudo (python3 .*|\S*/pip .*)", guide)[:2])
    pip, program = (folder / "bin/pip", "install", "-q"), folder / "bin/edge-derm"
    for command in (
        [python_as_on_jetpack(tmp_path / "usr"), *make[1:]],
        [*pip, "pip==22.0.2"],
        [*install, "--no-compile"],
        [*pip, "--no-compile", "onnxruntime==1.18.1"],  # Built for NumPy 1, as the Jetson's is.
    ):
        subprocess.run(command, check=True, cwd=root)
    (answer,) = edge_derm("infer", example, "--json", "--model", model, program=program).lines
    expected = Classifier(model).predict(example).probabilities
    assert answer["probabilities"] == pytest.approx(expected, abs=0.002)

    subprocess.run([*pip, "--no-compile", "numpy>=2"], check=True)
    for call in (["doctor"], ["infer", example]):
        done = edge_derm(*call, "--model", model, program=program)
        said = done.out + done.err
        assert ("built for NumPy 1" in said, "Traceback" in said) == (True, False)
        assert 'pip install ".[jetson]"' in said
