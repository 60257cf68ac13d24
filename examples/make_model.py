"""Makes model.tflite with TensorFlow's converter: how far apart the features of two images lie."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

WEIGHTS = np.random.default_rng(0).normal(size=(3, 3, 3, 4)).astype(np.float32)
IMAGE = (1, 8, 8, 3)


def features(image: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(tf.nn.conv2d(image, WEIGHTS, strides=2, padding="SAME", name="conv"), name="features")


def distance(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    # Layers that take and give a batch leave such a pair behind.
    a, b = tf.unstack(tf.stack([features(left), features(right)], name="pair"), name="part")
    return tf.reduce_sum(tf.square(tf.abs(a - b, name="gap"), name="squared"), axis=[1, 2], name="distance")


def main() -> None:
    inputs = [tf.TensorSpec(IMAGE, name="left"), tf.TensorSpec(IMAGE, name="right")]
    module = tf.Module()
    module.distance = tf.function(distance, input_signature=inputs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.distance.get_concrete_function()], module)
    Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("model.tflite")).write_bytes(
        converter.convert()
    )


if __name__ == "__main__":
    main()
