"""Fits a small network wherever the environment says, and saves its weights.

Arguments: the folder to write to, the number of logical CPUs, and the dtype policy.
"""

import sys
from pathlib import Path

import keras  # Before `train`, which would choose TensorFlow.
import numpy as np

from train.backends import open_backend
from train.data.examples import Examples
from train.fit import loop
from train.fit.history import History
from train.models.networks import logits
from train.recipes import Recipe

folder, cpus, policy = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
if cpus > 1:
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * cpus)
backend = open_backend()
keras.config.set_dtype_policy(policy)
random = np.random.default_rng(0)
with backend.building():
    pixels = keras.Input((224, 224, 3))
    inner = keras.Input((224, 224, 3))
    x = keras.layers.Conv2D(6, 8, strides=8, name="stem")(inner / 128 - 1)
    x = keras.layers.DepthwiseConv2D(5, 2, "same", activation="tanh", name="depthwise")(x)
    x = keras.layers.Conv2D(8, 1, name="pointwise")(x)
    model = keras.Model(
        pixels, logits(keras.Model(inner, x, name="resnet")(pixels), 2), name="lite"
    )
model.set_weights([random.normal(0, 0.1, array.shape) for array in model.get_weights()])
if keras.config.backend() == "jax":
    from train.backends.xla_tuning import spell_out_convolutions

    spell_out_convolutions(model)

truth = np.arange(16) % 2
images = random.integers(0, 200, (16, 224, 224, 3), np.uint8)
images[truth == 1, ..., 0] += 50
recipe = Recipe(epochs=5, batch_size=8, learning_rate=0.02, rank=2, change_chance=1, contrast=0.2)
examples = Examples(images, truth, 0 * truth)
job = loop.Job(recipe, ("a", "b"), (), examples, examples, backend, folder, History(None))
fitted = loop.fit("small", model, job)
dtype = model.get_layer("average").output.dtype
np.savez(
    folder / f"{backend.worker}.npz",
    logits=fitted.validation_logits,
    replicas=backend.replicas,
    dtype=dtype,
)
