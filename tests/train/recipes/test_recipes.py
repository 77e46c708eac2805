import re
from dataclasses import fields
from pathlib import Path

import pytest

from edge_runtime.errors import EdgeDermError
from train.checkpoints.run import Run
from train.models.architecture import Architecture
from train.recipes import Recipe
from train.recipes.files import RECIPE_NAMES, read_recipe
from train.recipes.planning import plan_architecture, plan_recipe


def run_of(architecture):
    return Run(architecture, Recipe(), ("a", "b"), (), {}, "", "")


@pytest.mark.parametrize("name", RECIPE_NAMES)
@pytest.mark.parametrize("model", ["lite", "fm3", "fm6", "fm6-fast"])
def test_built_in_recipes_keep_to_the_limits(model, name):
    recipe = read_recipe(model, ["default", name])
    for setting in fields(recipe):
        value = getattr(recipe, setting.name)
        assert type(value) is type(setting.default), setting.name
        assert setting.metadata["low"] <= value <= setting.metadata["high"], setting.name


def test_the_manual_explains_every_setting():
    manual = (Path(__file__).parents[3] / "docs" / "recipes.md").read_text()
    assert {setting.name for setting in fields(Recipe)} <= set(re.findall(r"`(\w+)`", manual))


@pytest.mark.parametrize("model", ["lite", "fm6"])
def test_the_papers_recipe(model):
    recipe = plan_recipe(model, ["paper"], starts=False, taught=False)
    assert (recipe.change_chance, recipe.sampling_power, recipe.logit_adjustment) == (0.5, 0, 0)
    assert (recipe.crop, recipe.saturation, recipe.tint, recipe.noise, recipe.rank) == (0,) * 5
    assert plan_architecture(model, None, recipe, None).unit_pixels


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_overrides_a_named_recipe_and_options_override_both(tmp_path, start, line_end):
    lines = ["epochs = 3", "rotation = 90  # degrees", "seed = 5", "joint = false"]
    (tmp_path / "mine.toml").write_bytes((start + line_end.join(lines)).encode())
    sources = ["paper", str(tmp_path / "mine.toml")]
    recipe = plan_recipe("fm6", sources, starts=False, taught=False, epochs=7, seed=None)
    assert (recipe.epochs, recipe.rotation, recipe.seed, recipe.joint) == (7, 90.0, 5, False)
    assert recipe.change_chance == 0.5


def test_epochs_are_the_heads_when_nothing_else_is_trained():
    recipe = plan_recipe("fm2", ["head"], starts=True, taught=False, epochs=9)
    assert (recipe.epochs, recipe.head_epochs) == (0, 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"epoch = 3", "no setting 'epoch'; did you mean epochs?"),
        (b"Learning-Rate = 0.1", "did you mean learning_rate?"),
        (b"[lite]\nepochs = 3", "no setting 'lite'"),
        (b"epochs = 2.5", "epochs must be a whole number from 0 to 100,000, not 2.5"),
        (b"epochs = true", "epochs must be a whole number"),
        (b'dropout = "0.1"', "dropout must be a number from 0 to 0.9, not '0.1'"),
        (b"learning_rate = nan", "learning_rate must be a number"),
        (b"rotation = 360", "rotation must be a number from 0 to 180, not 360"),
        (b"joint = 1", "joint must be true or false, not 1"),
        (b"dropout = 0,1", "not TOML in UTF-8"),
        ("epochs = 3".encode("utf-16"), "not TOML in UTF-8"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(tmp_path, text, message):
    (tmp_path / "mine.toml").write_bytes(text)
    with pytest.raises(EdgeDermError, match=f"mine.toml: .*{re.escape(message)}"):
        read_recipe("lite", [str(tmp_path / "mine.toml")])


@pytest.mark.parametrize(
    ("model", "recipe", "taught", "message"),
    [
        ("fm1", [], True, "only lite, plus, fm6-fast learn from a teacher"),
        ("lite", ["head"], False, "epochs must be 1 or more"),
        ("fm6", ["paper", "head"], False, "epochs must be 1 or more"),
        ("fm6", ["papers"], False, "papers: no such recipe"),
    ],
)
def test_settings_that_cannot_go_together_are_refused(model, recipe, taught, message):
    with pytest.raises(EdgeDermError, match=message):
        plan_recipe(model, recipe, starts=False, taught=taught)


def test_a_run_keeps_the_backbone_of_its_start():
    start = run_of(Architecture("fm6", "resnet50", folded=True))
    assert plan_architecture("fm6", None, Recipe(), start) == start.architecture
    assert plan_architecture("fm2", None, Recipe(), start) == Architecture("fm2", "resnet50")
    with pytest.raises(EdgeDermError, match="lite cannot start from fm6"):
        plan_architecture("lite", None, Recipe(), start)
    with pytest.raises(EdgeDermError, match="the model in --from has resnet50"):
        plan_architecture("fm6", "resnet50_tv", Recipe(), start)
