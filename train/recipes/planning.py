"""From the options of `train` to a recipe and an architecture, or a reason why not."""

from collections.abc import Sequence
from dataclasses import replace

from edge_runtime.errors import EdgeDermError
from train.checkpoints.run import Run
from train.models.architecture import Architecture
from train.models.descriptions import DESCRIPTIONS
from train.models.pretrained import is_timm_preset
from train.recipes import Recipe
from train.recipes.files import read_recipe

_SIDES = range(96, 513, 32)


def plan_recipe(
    model: str, chosen: Sequence[str], starts: bool, taught: bool, **options: int | None
) -> Recipe:
    description = DESCRIPTIONS[model]
    if taught and not description.takes_teacher:
        students = (name for name, each in DESCRIPTIONS.items() if each.takes_teacher)
        raise EdgeDermError(f"--teacher: only {', '.join(students)} learn from a teacher")
    implied = ["default", *["fine-tune"] * starts, *["distil"] * taught]
    recipe = read_recipe(model, [*implied, *chosen])
    given = {name: value for name, value in options.items() if value is not None}
    if not recipe.epochs and "epochs" in given:  # The head is all that there is to train.
        given["head_epochs"] = given.pop("epochs")
    recipe = replace(recipe, **given)  # type: ignore[arg-type]
    if not recipe.epochs and (description.trains == "whole" or recipe.joint):
        raise EdgeDermError(f"--recipe: {model} is trained whole here, so epochs must be 1 or more")
    if recipe.input_side and not (description.takes_any_size and recipe.input_side in _SIDES):
        raise EdgeDermError("--recipe: input_side is for lite and plus, from 96 in steps of 32")
    if recipe.small_share and (not description.takes_any_size or taught):
        raise EdgeDermError("--recipe: small_share is only for lite and plus with no teacher")
    return recipe


def plan_architecture(
    model: str, backbone: str | None, recipe: Recipe, start: Run | None
) -> Architecture:
    description = DESCRIPTIONS[model]
    choices, original = description.backbones, description.stands_in_for

    def takes(name: str) -> bool:
        return name in choices or (description.takes_timm_presets and is_timm_preset(name))

    if backbone and not takes(backbone):
        presets = " or timm/NAME" * description.takes_timm_presets
        raise EdgeDermError(f"--backbone {backbone}: {model} takes {', '.join(choices)}{presets}")
    vit_blocks = (recipe.full_vit_blocks, recipe.pooled_vit_blocks) if original else ()
    if start is None:
        options = (recipe.unit_pixels, vit_blocks, recipe.input_side or description.input_side)
        return Architecture(model, backbone or choices[0], False, *options)
    before = start.architecture
    if not takes(before.backbone) or original not in (None, before.model):
        raise EdgeDermError(f"--from: {model} cannot start from {before.model}")
    if backbone not in (None, before.backbone):
        raise EdgeDermError(f"--backbone {backbone}: the model in --from has {before.backbone}")
    if recipe.unit_pixels and not before.unit_pixels:
        raise EdgeDermError("--recipe: the model in --from was not trained with unit_pixels")
    folded = before.folded and description.folds_head
    side = recipe.input_side or before.input_side
    return replace(before, model=model, folded=folded, vit_blocks=vit_blocks, input_side=side)
