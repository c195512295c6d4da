"""TensorFlow Probability's Flipout LeNet-5 under `tf.function`. It runs in an environment of its own."""

import warnings
from functools import cache

import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras as keras
from workers import median_seconds, serve

warnings.simplefilter("ignore")


def build(size, n_classes=2, n_data=20_000):
    def divergence(posterior, prior, _):
        return tfp.distributions.kl_divergence(posterior, prior) / n_data

    def convolution(channels):
        return tfp.layers.Convolution2DFlipout(
            channels, 5, padding="SAME", activation="relu", kernel_divergence_fn=divergence
        )

    layers = [convolution(6), keras.layers.MaxPooling2D(), convolution(16), keras.layers.MaxPooling2D()]
    layers += [convolution(120), keras.layers.Flatten()]
    layers += [tfp.layers.DenseFlipout(84, activation="relu", kernel_divergence_fn=divergence)]
    model = keras.Sequential([*layers, tfp.layers.DenseFlipout(n_classes, kernel_divergence_fn=divergence)])
    model.build([None, size, size, 1])
    optimiser = keras.optimizers.Adam(1e-3)

    @tf.function
    def train_step(images, labels):
        with tf.GradientTape() as tape:
            nll = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images)))
            loss = nll + sum(model.losses)
        optimiser.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))  # noqa: B905
        return loss

    return train_step, tf.function(model)


built = cache(build)


def step(size, batch, steps, variant=None):
    images, labels = tf.round(tf.random.uniform([batch, size, size, 1])), tf.range(batch) % 2
    return median_seconds(lambda: float(built(size)[0](images, labels)), steps)


def predict(size, images, draws, variant=None):
    """Seconds for each image under each draw, at the better of two batch sizes."""
    batches = [tf.round(tf.random.uniform([batch, size, size, 1])) for batch in (128, min(images, 512))]
    return min(median_seconds(lambda x=x: built(size)[1](x).numpy(), 3, 1) / len(x) for x in batches)


serve(step, predict)
