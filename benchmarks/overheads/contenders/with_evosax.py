"""evosax's `Open_ES` with Adam. A whole generation is jitted wherever the objective can be."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from evosax.algorithms import Open_ES

from benchmarks.overheads.contenders import common


def begin(start: Any, seed: int, population: int, rate: float, sigma: float) -> tuple[Any, Any, Any]:
    start = jnp.asarray(start, jnp.float32)
    search = Open_ES(
        population, start, optimizer=optax.adam(rate), std_schedule=optax.constant_schedule(sigma)
    )
    key = jax.random.key(seed)
    return search, search.init(key, start, search.default_params), key


def jitted(search: Any, losses: Any) -> Any:
    def generation(key: Any, state: Any) -> Any:
        key, asking, sample = jax.random.split(key, 3)
        rows, state = search.ask(asking, state, search.default_params)
        return key, search.tell(asking, rows, losses(rows, sample), state, search.default_params)[0]

    return jax.jit(generation)


def sphere(count: int, clock: common.Clock) -> None:
    search, state, key = begin(np.ones(count), 0, common.POPULATION, 0.01, 0.01)
    generation = jitted(search, lambda rows, sample: (rows * rows).sum(axis=1))
    while True:
        key, state = jax.block_until_ready(generation(key, state))
        if not clock.tick():
            return


def digits(seed: int, population: int, rate: float, sigma: float) -> int | None:
    data = common.Digits(seed)
    x, y = jnp.asarray(data.x), jnp.asarray(data.y)

    def loss(params: Any, batch: Any) -> Any:
        first, bias, second, last = common.layers(params)
        scores = jax.nn.relu(x[batch] @ first.T + bias) @ second.T + last
        return optax.softmax_cross_entropy_with_integer_labels(scores, y[batch]).mean()

    def losses(rows: Any, sample: Any) -> Any:
        return jax.vmap(loss, (0, None))(rows, jax.random.randint(sample, (64,), 0, len(y)))

    search, state, key = begin(data.start, seed, population, rate, sigma)
    generation = jitted(search, losses)
    for done in range(1, common.MOST_EVALUATIONS["digits"] // population):
        key, state = generation(key, state)
        if done % common.LOOK == 0 and data.solved(state.mean):
            return done * population
    return None


def cartpole(seed: int, population: int, rate: float, sigma: float) -> int | None:
    problem = common.CartPole()
    search, state, key = begin(problem.start, seed, population, rate, sigma)
    ask, tell = jax.jit(search.ask), jax.jit(search.tell)
    for done in range(1, common.MOST_EVALUATIONS["cartpole"] // population):
        key, asking = jax.random.split(key)
        rows, state = ask(asking, state, search.default_params)
        losses = np.array([problem.loss(row, 1000 * seed + done) for row in np.asarray(rows)], np.float32)
        state = tell(asking, rows, losses, state, search.default_params)[0]
        if problem.solved(state.mean):
            return done * population
    return None


if __name__ == "__main__":
    common.main(sphere, {"digits": digits, "cartpole": cartpole})
