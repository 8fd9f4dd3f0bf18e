import jax
import jax.numpy as jnp
import pytest

import gristmill as gm
from tests.loader.stored import sparse_table, store
from tests.trainers.lessons import clusters, falls


def test_jax_learns():
    @jax.jit
    @jax.value_and_grad
    def loss_of(weights, x, y):
        return -(jax.nn.log_softmax(x @ weights) * y).sum(axis=1).mean()

    columns, weights, losses = (gm.stack("a", "b", "c"), gm.one_hot("kind")), jnp.zeros((3, 3)), []
    for x, y in clusters().batches(16, columns=columns, format="jax", device="cpu", epoch_size=640):
        assert isinstance(x, jax.Array) and isinstance(y, jax.Array)
        loss, gradient = loss_of(weights, x, y)
        weights -= 0.2 * gradient
        losses.append(float(loss))
    assert falls(losses)


def test_a_number_that_jax_would_wrap_is_refused():
    with pytest.raises(gm.GristmillError, match="holds 4294967296, which JAX would wrap"):
        list(store({"n": [1, 2**32]}).batches(2, format="jax"))


def test_sparse_columns_stay_sparse():
    (batch,) = store(sparse_table([{"indices": [4, 1], "values": [2, 3]}])).batches(1, format="jax", sparse=True)
    assert batch["s"].todense().tolist() == [[0, 3, 0, 0, 2]]
