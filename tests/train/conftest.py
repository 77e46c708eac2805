import shutil
from dataclasses import replace

import pytest

from edge_runtime.datasets import read_dataset
from train.checkpoints.run import Run
from train.data.splitting import make_split
from train.recipes.planning import plan_architecture, plan_recipe


@pytest.fixture(scope="session")
def three_classes(synthetic_data, tmp_path_factory):
    """Classes that even a tiny network with random weights can tell apart."""
    folder = tmp_path_factory.mktemp("three-classes")
    for label in ("akiec", "mel", "vasc"):
        (folder / label).mkdir()
        for photo in synthetic_data.glob(f"images/*_{label}_*_0.jpg"):
            shutil.copy(photo, folder / label)
    return folder


@pytest.fixture(scope="session")
def train(three_classes, small_backbones, tmp_path_factory):
    """Trains in this process, and returns the run's folder."""
    from train.checkpoints.checkpoint import Checkpoint
    from train.training import train_model

    split = make_split(read_dataset(three_classes), "lesion", 0)

    def run(model, *recipes, out=None, start=None, teacher=None, dataset=None, **settings):
        dataset = dataset or read_dataset(three_classes)
        recipe = plan_recipe(model, recipes, bool(start), bool(teacher))
        recipe = replace(
            recipe, **{"batch_size": 8, "small_share": 0.0, "parent_share": 0.0, **settings}
        )
        architecture = plan_architecture(model, None, recipe, start and Checkpoint.load(start).run)
        teachers = (str(teacher),) if teacher else ()
        parents = (start and str(start), teachers)
        described = Run(architecture, recipe, dataset.labels, ("mel",), {}, "", "", *parents)
        out = out or tmp_path_factory.mktemp("runs") / model
        # A fusion teacher's backbones are the small ones, and `lite` then starts from a checkpoint.
        backbones = None if model == "lite" and not teacher else small_backbones
        loaded = (start and Checkpoint.load(start), [*map(Checkpoint.load, teachers)])
        train_model(described, dataset, split, out, backbones, *loaded)
        return out

    return run


@pytest.fixture(scope="session")
def tuned_fm6(train):
    return train("fm6", epochs=14, rank=2, patience=0, learning_rate=5e-3, change_chance=0.0)
