"""Training on TensorFlow: one device, all the GPUs of a host, or the hosts in TF_CONFIG."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from train.backends import Loss, Rows, Tensor, cpu_tuning, gpu_policy
from train.backends.convnext_tuning import quicken_convnext
from train.cluster import read_cluster
from train.models.descriptions import DESCRIPTIONS


class TensorFlowBackend:
    def __init__(self) -> None:
        cpu_tuning.keep_freed_memory()
        self._gpus = tf.config.get_visible_devices("GPU")
        for gpu in self._gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        details = map(tf.config.experimental.get_device_details, self._gpus)
        capabilities = [found.get("compute_capability", (0, 0))[0] for found in details]
        self.policy = gpu_policy(min(capabilities, default=0))
        self.worker, workers = read_cluster()
        kind = "GPU" if self._gpus else "CPU"
        if workers > 1:
            self._strategy = tf.distribute.MultiWorkerMirroredStrategy()
        elif len(devices := tf.config.list_logical_devices(kind)) > 1:
            self._strategy = tf.distribute.MirroredStrategy(devices)
        else:
            self._strategy = tf.distribute.get_strategy()
        self.replicas = self._strategy.num_replicas_in_sync
        self.description = f"TensorFlow, {self.replicas} {kind}{'s' * (self.replicas > 1)}"

    def building(self) -> AbstractContextManager[Any]:
        return self._strategy.scope()

    def computing(self, models: Sequence[keras.Model]) -> AbstractContextManager[Any]:
        for model in models:
            cpu_tuning.fuse_batch_norm(model)
            if not self._gpus:
                cpu_tuning.quicken_mobile_layers(model)
                quicken_convnext(model, cpu_tuning.int8_is_quickest())
        described = [DESCRIPTIONS.get(model.name) for model in models]  # A branch has no entry.
        if self._gpus or all(each and not each.gains_from_bfloat16 for each in described):
            return nullcontext()
        return cpu_tuning.bfloat16_where_native()

    def compile(
        self, function: Callable[..., Any], models: Sequence[keras.Model]
    ) -> Callable[..., Any]:
        return tf.function(partial(function, []), autograph=False)

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function if self._gpus else tf.function(function, jit_compile=True, autograph=False)

    def gradient(
        self, loss: Loss[Rows], learned: Tensor, rows: Rows
    ) -> tuple[Tensor, Tensor, Tensor]:
        def on_replica() -> tuple[Tensor, Tensor, Tensor]:
            share = tf.nest.map_structure(self._own_share, rows)
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(learned)
                value, other = loss(learned, share)
            return value, other, tape.gradient(value, learned)

        return tf.nest.map_structure(self._mean, self._strategy.run(on_replica))

    def agreed(self, number: float) -> float:
        return float(self._mean(self._strategy.run(lambda: tf.constant(number, tf.float64))))

    def _mean(self, of_each_replica: Tensor) -> Tensor:
        return self._strategy.reduce("MEAN", of_each_replica, axis=None)

    def _own_share(self, rows: Tensor) -> Tensor:
        if self.replicas == 1 or rows is None:
            return rows
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return tf.gather(tf.reshape(rows, (self.replicas, -1, *rows.shape[1:])), replica)
