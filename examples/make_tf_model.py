"""Makes model.pb: a small frozen classifier, with the leftovers of training."""

import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf


def main() -> None:
    random = np.random.default_rng(0)

    def weights(name: str, *shape: int) -> tf.Tensor:
        return tf.identity(tf.constant(random.uniform(0.5, 1.5, shape), tf.float32, name=name), f"{name}/read")

    tf.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, tf.device("/device:GPU:0"):
        image = tf.placeholder(tf.float32, [None, 8, 8, 3], "image")
        training = tf.placeholder(tf.bool, [], "training")
        conv = tf.nn.conv2d(image, weights("filters", 3, 3, 3, 4), 2, "SAME", name="conv")
        statistics = [weights(name, 4) for name in ("gamma", "beta", "mean", "variance")]
        features = tf.nn.relu(tf.nn.fused_batch_norm(conv, *statistics, is_training=False)[0], "features")
        kept = tf.cond(training, lambda: tf.nn.dropout(features, rate=0.5), lambda: features)
        tf.nn.softmax(tf.reduce_mean(kept, [1, 2]), name="scores")
    Path(sys.argv[1] if len(sys.argv) > 1 else "examples/model.pb").write_bytes(
        graph.as_graph_def().SerializeToString()
    )


if __name__ == "__main__":
    main()
