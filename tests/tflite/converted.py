"""Writes small networks with TensorFlow's converter: `converted.py FOLDER`. Each has something that a target lacks."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

SHAPE = [1, 8, 8, 8]


def conv(x, channels=8, size=3, groups=1, stride=1):
    shape = [size, size, x.shape[-1] // groups, channels]
    random = np.random.default_rng(shape)
    weights = random.normal(0, np.prod(shape[:3]) ** -0.5, shape).astype("float32")
    return tf.nn.conv2d(x, weights, stride, "SAME") + random.normal(0, 0.1, channels).astype("float32")


def attention(x):
    qkv = tf.transpose(tf.reshape(conv(x, 24, 1), [1, 64, 3, 2, 4]), [2, 0, 3, 1, 4])
    return tf.matmul(tf.nn.softmax(tf.matmul(qkv[0], qkv[1], transpose_b=True)), qkv[2])


def channel_shuffle(x):
    return conv(tf.reshape(tf.transpose(tf.reshape(conv(x), [1, 8, 8, 2, 4]), [0, 1, 2, 4, 3]), SHAPE))


def global_context(x):
    return conv(tf.concat([x, tf.broadcast_to(tf.reduce_mean(conv(x), [1, 2], keepdims=True), SHAPE)], -1))


def spatial_attention(x):
    return x * tf.sigmoid(conv(tf.reduce_mean(conv(x), -1, keepdims=True), 1))


NETWORKS = {
    "attention": attention,
    "channel_shuffle": channel_shuffle,
    "global_context": global_context,
    "spatial_attention": spatial_attention,
    "gelu": lambda x: tf.nn.gelu(conv(x)),
    "hard_swish": lambda x: (lambda y: y * tf.nn.relu6(y + 3) / 6)(conv(x)),
    "leaky_relu": lambda x: tf.nn.leaky_relu(conv(x), 0.1),
    "hard_tanh": lambda x: tf.clip_by_value(tf.nn.max_pool(conv(x), 2, 2, "VALID")[:, 1:], -1, 1),
    "segmenter": lambda x: tf.argmax(conv(x), -1),
    "pixel_shuffle": lambda x: conv(tf.nn.depth_to_space(conv(x), 2)),
    "focus": lambda x: conv(tf.nn.space_to_depth(x, 2)),
    "picked_channels": lambda x: conv(tf.gather(conv(x), [2, 1, 0, 5, 6], axis=3)),
    "mirror": lambda x: conv(x) + tf.reverse(x, [2]),
    "tiled": lambda x: conv(tf.tile(conv(x), [1, 2, 3, 1])),
    "upsample_by_3": lambda x: conv(tf.image.resize(conv(x), [24, 24], "nearest")),
    "energy": lambda x: tf.reduce_mean(tf.square(conv(x)), [1, 2]),
    "soft_minimum": lambda x: tf.nn.softmax(-tf.abs(conv(x))),
    "patches": lambda x: conv(x, size=7, stride=4),
    "cube": lambda x: conv(x) ** 3,
    "exponential": lambda x: tf.exp(conv(x)),
    "grouped": lambda x: conv(x, groups=2),
    "top_3": lambda x: tf.math.top_k(conv(x), 3).values,
}


def convert(name, int8):
    function = tf.function(NETWORKS[name], autograph=False).get_concrete_function(tf.TensorSpec(SHAPE))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    if int8:
        samples = np.random.default_rng(0).uniform(-1, 1, [8, *SHAPE]).astype("float32")
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([sample] for sample in samples)
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


if __name__ == "__main__":
    for network in NETWORKS:
        for kind in ("float", "int8"):
            Path(sys.argv[1], f"{network}_{kind}.tflite").write_bytes(convert(network, kind == "int8"))
