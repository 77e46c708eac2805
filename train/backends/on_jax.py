"""Training on JAX, on one device."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import jax
import keras

from train.backends import Loss, Rows, Tensor, gpu_policy
from train.backends.xla_tuning import spell_out_convolutions


class JaxBackend:
    replicas, worker = 1, 0

    def __init__(self) -> None:
        self._device = device = jax.devices()[0]
        self.description = f"JAX, {device.device_kind}"
        self.policy = gpu_policy(int(float(getattr(device, "compute_capability", 0))))

    def building(self) -> AbstractContextManager[Any]:
        # A GPU would compile an initialiser for each of hundreds of shapes.
        return jax.default_device(jax.devices("cpu")[0])

    def computing(self, models: Sequence[keras.Model]) -> AbstractContextManager[Any]:
        if self._device.platform == "gpu":
            for model in models:
                spell_out_convolutions(model)
        return nullcontext()

    def compile(
        self, function: Callable[..., Any], models: Sequence[keras.Model]
    ) -> Callable[..., Any]:
        # As arguments, or XLA would copy every weight into the program.
        variables = [variable for model in models for variable in model.weights]

        def with_values(values: list[Tensor], *arguments: Any) -> Any:
            return function(list(zip(variables, values, strict=True)), *arguments)

        values = jax.device_put([variable.value for variable in variables], self._device)
        return partial(jax.jit(with_values), values)

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def gradient(
        self, loss: Loss[Rows], learned: Tensor, rows: Rows
    ) -> tuple[Tensor, Tensor, Tensor]:
        (value, other), gradient = jax.value_and_grad(loss, has_aux=True)(learned, rows)
        return value, other, gradient

    def agreed(self, number: float) -> float:
        return number
