import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from bayesclf._tables.blocks import row_blocks, threaded
from bayesclf._tables.moments import Moments


@pytest.mark.parametrize("kind", ["dense", "sparse", "without ends"])
def test_moments_of_awkward_columns_over_many_blocks(kind):
    rng, n = np.random.default_rng(0), 70_000
    x, weights, late = rng.normal(size=n), rng.integers(1, 4, n), np.arange(n) > n - 5
    plain = np.column_stack([x, x, x, x * (x > 1), late, 0 * x, 0 * x, 1.0 * (x > 0) + late])
    origin = np.array([1e9, 0, 0, 0, 0, 0, 0.1, 0])
    unit = np.array([1, 1e200, 1e-200, 1, 1, 1, 1, 1])
    X = plain * unit + origin
    of = Moments.without_ends if kind == "without ends" else Moments.of
    found = of(X if kind == "dense" else sparse.csr_array(X), 1.0 * weights)
    repeated = np.repeat(plain, weights, axis=0)
    np.testing.assert_allclose(found.sd, unit * repeated.std(axis=0), rtol=1e-6)
    np.testing.assert_allclose(found.mean, unit * repeated.mean(axis=0) + origin, rtol=1e-9)
    if kind != "without ends":
        assert found.between.tolist() == [True] * 4 + [False] * 3 + [True]


def test_threads_keep_the_order_and_leave_blas_as_it_was():
    def fail(rows):
        raise KeyError(rows.start)

    with threadpool_limits(2):
        before = threadpool_info()
        assert threaded(lambda rows: rows.start, row_blocks(50, 1, cells=5)) == [*range(0, 50, 5)]
        with pytest.raises(KeyError):
            threaded(fail, row_blocks(50, 1, cells=5))
        assert threadpool_info() == before
