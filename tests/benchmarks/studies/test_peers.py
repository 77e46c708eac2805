"""Each peer's conversion and runtime, on a tiny network, and the standings."""

import numpy as np
import pytest

from benchmarks.studies.peers import measuring
from benchmarks.studies.peers.contenders import PEERS, Own
from benchmarks.studies.peers.conversions import convert
from benchmarks.studies.peers.measuring import Lap
from benchmarks.studies.peers.runtimes import gradient_tape
from benchmarks.studies.peers.source import Source
from benchmarks.studies.peers.standings import Entry, time_table
from edge_runtime.datasets import Sample
from edge_runtime.photo import prepare


@pytest.fixture(scope="module")
def source(example, tmp_path_factory):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    pixels, layers = keras.Input((224, 224, 3)), keras.layers
    last_map = layers.Conv2D(8, 32, 32, activation="relu")(layers.Rescaling(1 / 32, -4)(pixels))
    logits = layers.Dense(3, name="logits")(layers.GlobalAveragePooling2D(name="average")(last_map))
    made = Source("lite", "lite", [example], tmp_path_factory.mktemp("peers"), None)
    vars(made)["network"] = keras.Model(pixels, layers.Softmax()(logits))
    return made


@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.title)
def test_a_peer_gives_the_networks_answer(source, example, peer):
    if peer.file:
        convert(source, peer.file)
    expected = np.asarray(source.network(next(source.batches())))[0]
    assert np.ptp(expected) > 0.1
    assert peer.load(source, 1)(example).probabilities == pytest.approx(expected, abs=0.02)


def test_the_tape_gives_the_map_that_edge_derm_gets_without_gradients(source):
    import keras

    network, batch = source.network, next(source.batches())
    last_map = keras.Model(network.input, network.get_layer("average").input)(batch).numpy()[0]
    probabilities, heat = gradient_tape(network)(batch)
    evidence = last_map @ network.get_layer("logits").get_weights()[0][:, probabilities.argmax()]
    assert heat == pytest.approx(evidence.clip(0) / evidence.max(), abs=1e-5)


def test_scores_are_kept_by_image_and_files_by_weights(classifier, example, tmp_path):
    source, own = Source("lite", "lite", [], tmp_path, None), Own(classifier.path)
    measuring.score(own, source, [Sample(example, "nv", "first", "a")])
    gone = Sample(tmp_path / "gone.jpg", "nv", "first", "a")
    measuring.score(own, source, [gone, Sample(example, "nv", "second", "b")])
    expected = list(classifier.predict(prepare(example, 224)).scores.values())
    kept = measuring.kept_scores(own, source)
    assert {key: row.tolist() for key, row in kept.items()} == {
        "first": expected,
        "second": expected,
    }
    assert Source("fm6", "lite", [], tmp_path, None).kept("a") != source.kept("a")


def test_the_standings_show_a_loss_and_pass_over_no_peer(made_up):
    def entry(title, errors, is_own=False, explains=False):
        return Entry(
            title, is_own, explains, made_up.row(title, 1, wrong=range(errors)).accuracy, 1
        )

    entries = [
        entry("ours", 20, is_own=True, explains=True),
        entry("careless", 60),
        entry("equal", 21),
        entry("tape", 10, explains=True),
    ]
    times = {"ours": 10, "careless": 5, "equal": 15, "tape": 80}
    laps = {title: [Lap(1, ms, 100)] for title, ms in times.items()}
    lines = list(time_table(entries, laps))
    assert [line.split()[0] for line in lines[1:5]] == ["careless", "ours", "equal", "tape"]
    assert lines[6:] == [
        "  0.50x as fast as the fastest peer: careless",
        "  1.50x as fast as the fastest that is not clearly less accurate: equal",
        "  8.00x as fast as the fastest that explains: tape, which is clearly more accurate",
    ]
