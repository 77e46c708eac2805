"""Where training runs: the little that differs between Keras's back ends."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import keras

Tensor = Any
Rows = TypeVar("Rows")
"""Any nest of tensors that each have a row for every image."""
Loss = Callable[[Tensor, Rows], tuple[Tensor, Tensor]]


class Backend(Protocol):
    description: str
    policy: str
    """The Keras dtype policy to build with."""
    replicas: int
    """Over all the workers."""
    worker: int
    """0 for the one that writes the run's files."""

    def building(self) -> AbstractContextManager[Any]: ...

    def computing(self, models: Sequence[keras.Model]) -> AbstractContextManager[Any]:
        """Tuned for these models."""

    def compile(
        self, function: Callable[..., Any], models: Sequence[keras.Model]
    ) -> Callable[..., Any]:
        """`function` first gets (variable, value) pairs to use in place of the models' own."""

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """For use in a compiled function: plain arithmetic, in as few passes as it can take."""

    def gradient(
        self, loss: Loss[Rows], learned: Tensor, rows: Rows
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The two results of `loss` and the first one's gradient, as means over the replicas."""

    def agreed(self, number: float) -> float:
        """The mean of the workers' numbers."""


def open_backend() -> Backend:
    if keras.config.backend() == "jax":
        from train.backends.on_jax import JaxBackend

        return JaxBackend()
    from train.backends.on_tensorflow import TensorFlowBackend

    return TensorFlowBackend()


def gpu_policy(compute_capability: int) -> str:
    """NVIDIA's cards have bfloat16 from Ampere on, and quick float16 from Volta on."""
    if compute_capability >= 8:
        return "mixed_bfloat16"
    return "mixed_float16" if compute_capability == 7 else "float32"
