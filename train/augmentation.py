"""Random changes that leave the diagnosis alone."""

import math

import tensorflow as tf

_EARLY_SIDE = 160


def augment(batch: tf.Tensor, seed: tf.Tensor, early: bool) -> tf.Tensor:
    """A uint8 batch to float pixels from 0 to 255. The same seed gives the same result.

    `early` in training the output is smaller, which halves the cost of a step.
    """
    count, source_side = batch.shape[0], batch.shape[1]
    side = _EARLY_SIDE if early else source_side
    draws = iter(tf.unstack(tf.random.stateless_uniform((20, count), seed)))

    def uniform(low: float, high: float) -> tf.Tensor:
        return low + (high - low) * next(draws)

    def per_image(low: float, high: float) -> tf.Tensor:
        return uniform(low, high)[:, None, None, None]

    # Resampling blurs, so a share of the images get only exact quarter turns and mirroring.
    free = tf.cast(uniform(0, 1) < 0.75, tf.float32)
    angle = (tf.floor(uniform(0, 4)) + free * uniform(0, 1)) * math.pi / 2
    zoom = free * (uniform(-0.2, 0.4) if early else uniform(-0.3, 0.15))
    stretch = free * uniform(-0.15, 0.15)
    scale_x = tf.exp(zoom + stretch) * tf.where(uniform(0, 1) < 0.5, -1.0, 1.0)
    scale_y = tf.exp(zoom - stretch)
    shift_x, shift_y = (free * uniform(-0.1, 0.1) * side for _ in range(2))
    xx, xy = scale_x * tf.cos(angle), -scale_y * tf.sin(angle)
    yx, yy = scale_x * tf.sin(angle), scale_y * tf.cos(angle)
    centre, source_centre, zero = (side - 1) / 2, (source_side - 1) / 2, tf.zeros(count)
    x_offset = source_centre - centre * (xx + xy) + shift_x
    y_offset = source_centre - centre * (yx + yy) + shift_y
    x = tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(batch, tf.float32),
        transforms=tf.stack([xx, xy, x_offset, yx, yy, y_offset, zero, zero], axis=1),
        output_shape=(side, side),
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    )

    # Cameras and resizing filters differ in noise, sharpness, saturation, contrast and colour.
    x += per_image(0, 4) * tf.random.stateless_normal((side, side, 3), tf.reverse(seed, [0]))
    x += per_image(-0.7, 0.9) * (x - tf.nn.avg_pool2d(x, 3, 1, "SAME"))
    saturation, contrast = uniform(0.75, 1.25)[:, None, None], uniform(0.75, 1.25)[:, None, None]
    gains = tf.stack([uniform(0.94, 1.06) for _ in range(3)], axis=1)[:, None, :]
    gains *= uniform(0.8, 1.15)[:, None, None]
    mixing = (saturation * tf.eye(3) + (1 - saturation) / 3) * gains
    flat = tf.reshape(x, (count, side * side, 3))
    mean = tf.reduce_mean(flat[:, ::37], axis=1, keepdims=True)
    flat = flat @ (mixing * contrast) + (mean @ mixing) * (1 - contrast)
    return tf.reshape(tf.clip_by_value(flat, 0, 255), (count, side, side, 3))
