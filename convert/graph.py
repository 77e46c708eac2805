"""A Keras network as a float TFLite graph, with fixed shapes so that XNNPACK takes it whole."""

import keras
import tensorflow as tf

from convert.rewrites import rewrite_for_export
from train.architecture import INPUT_SIDE


def float_graph(network: keras.Model) -> bytes:
    """uint8 RGB in; probabilities, class maps and features out. Uses up `network`."""
    rewrite_for_export(network)
    body = keras.Model(network.input, network.get_layer("average").input, name="body")
    kernel, bias = network.get_layer("logits").get_weights()

    def serve(image: tf.Tensor) -> dict[str, tf.Tensor]:
        last_map = body(tf.cast(image, tf.float32), training=False)
        with tf.name_scope("head"):
            # Averaging and the dense layer commute, so Grad-CAM comes on the way to the logits.
            class_maps = tf.nn.conv2d(last_map, kernel[None, None], 1, "VALID")
            return {
                "probabilities": tf.nn.softmax(tf.reduce_mean(class_maps, (1, 2)) + bias),
                "class_maps": class_maps,
                "features": tf.reduce_mean(last_map, (1, 2)),
            }

    image = tf.TensorSpec((1, INPUT_SIDE, INPUT_SIDE, 3), tf.uint8, name="image")
    module = tf.Module()
    module.weights = [variable.value for variable in body.variables]
    function = tf.function(serve, autograph=False).get_concrete_function(image)
    return tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert()
