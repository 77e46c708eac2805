"""From a labelled data set to a checkpoint."""

import shutil
from dataclasses import replace
from pathlib import Path

import keras

from edge_runtime.datasets import Dataset, Part, Split
from edge_runtime.datasets.pixels import truth_of
from edge_runtime.spreadsheets import writing_csv
from train import fusion_head, networks, run_folder
from train.augmentation import augment
from train.checkpoint import Checkpoint, Run, trained_weights
from train.cpu_tuning import keep_freed_memory
from train.examples import Examples, decode
from train.fitting import fit
from train.locations import CHECKPOINT_FILE
from train.pretrained import WeightSource


def train_model(
    run: Run, dataset: Dataset, split: Split, out: Path, backbones: Path | None = None
) -> Checkpoint:
    """Train into `out`, carrying on from whatever an interrupted run left there."""
    keep_freed_memory()
    keras.utils.set_random_seed(run.recipe.seed)
    source = WeightSource(backbones)
    network = networks.build(run.architecture, len(run.labels), source)
    run = replace(run, backbone_checksums=source.checksums)
    # Decode first: a bad image stops the run before it has claimed the folder or taken any time.
    out.mkdir(parents=True, exist_ok=True)
    parts: dict[Part, Examples] = {}
    for part in ("train", "validation"):
        samples = split.samples(dataset, part)
        parts[part] = Examples(decode(samples, out), truth_of(samples, run.labels))
    work = run_folder.claim(out, run, dataset, split)

    learner, vary = network, augment
    if run.architecture.model == "fm6":
        for part, examples in parts.items():
            features = fusion_head.cached_features(network, examples.inputs, work / part)
            parts[part] = replace(examples, inputs=features)
        learner = fusion_head.head_on_features(network, parts["train"].inputs)
        vary = fusion_head.drop_features
    state_file = work / "state.safetensors"
    history = fit(learner, run, parts["train"], parts["validation"], vary, state_file)

    with writing_csv(out / "history.csv", history[0]) as write_row:
        for row in history:
            write_row(row.values())
    checkpoint = Checkpoint(run, split, trained_weights(learner), dataset.source.resolve())
    checkpoint.save(out / CHECKPOINT_FILE)
    shutil.rmtree(work)
    return checkpoint
