"""The `mlp` workload in JAX, on random data of Fashion-MNIST's shape, for speed.py."""

from itertools import pairwise

import jax
import numpy as np
import optax

from serving import serve

SIZES = (784, 256, 128, 10)
BATCH = 128
SAMPLES = 60000
Weights = list[tuple[jax.Array, jax.Array]]
optimizer = optax.adamw(1e-3, weight_decay=0.01)


def loss_of(weights: Weights, inputs: jax.Array, targets: jax.Array) -> jax.Array:
    for weight, bias in weights[:-1]:
        inputs = jax.nn.relu(inputs @ weight + bias)
    weight, bias = weights[-1]
    return optax.softmax_cross_entropy_with_integer_labels(inputs @ weight + bias, targets).mean()


def step(weights: Weights, state: object, inputs: jax.Array, targets: jax.Array) -> tuple[Weights, object]:
    updates, state = optimizer.update(jax.grad(loss_of)(weights, inputs, targets), state, weights)
    return optax.apply_updates(weights, updates), state


def main() -> None:
    random = np.random.default_rng(0)
    inputs = random.random((SAMPLES, SIZES[0]), dtype=np.float32)
    targets = random.integers(SIZES[-1], size=SAMPLES)
    weights = [(jax.random.normal(jax.random.key(n), (n, m)) / n**0.5, jax.numpy.zeros(m)) for n, m in pairwise(SIZES)]
    state = optimizer.init(weights)
    compiled = jax.jit(step, donate_argnums=(0, 1))

    def take_steps(count: int) -> None:
        nonlocal weights, state
        for rows in random.integers(SAMPLES, size=(count, BATCH)):
            weights, state = compiled(weights, state, inputs[rows], targets[rows])
        jax.block_until_ready(weights)

    serve(take_steps)


if __name__ == "__main__":
    main()
