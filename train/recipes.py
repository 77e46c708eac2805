"""How each model is trained."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    sampling_power: float
    """A class is drawn in proportion to its size to this power: 1 is natural, 0 is flat."""
    prior_power: float
    """The class prior that the finished probabilities assume, on the same scale."""
    seed: int = 0


RECIPES = {
    "lite": Recipe(
        epochs=22,
        batch_size=32,
        learning_rate=1e-3,
        weight_decay=0.1,
        sampling_power=0.5,
        prior_power=0.25,
    ),
    "fm6": Recipe(
        epochs=8,
        batch_size=256,
        learning_rate=2e-3,
        weight_decay=0.1,
        sampling_power=1.0,
        prior_power=0.25,
    ),
}
