"""Linear algebra against torch's own, and on matrices that the suite does not make."""

import tracemalloc

import nnabla as nn
import numpy as np
import pytest
import torch

import tensorcompat as tc
from tensorcompat.core import trees

SINGULAR, COFACTORS = [[1.0, 2.0], [2.0, 4.0]], [[4.0, -2.0], [-2.0, 1.0]]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def orthogonal(*shape):
    return np.linalg.qr(noise(*shape))[0]


N = 13
MATRICES, DEFINITE = orthogonal(2, N, N), noise(2, N, N) + 10 * np.eye(N, dtype="float32")
CALLS = {
    "inv": ([MATRICES], {}),
    "det": ([MATRICES], {}),
    "slogdet": ([2 * MATRICES], {}),
    "matrix_power": ([MATRICES], {"n": -3}),
    "solve": ([MATRICES, noise(2, N)], {}),
    "solve from the right": ([MATRICES, noise(3, N)], {"left": False}),
    "solve_triangular": ([DEFINITE, noise(3, N)], {"upper": True, "left": False}),
    "solve_triangular with ones": (
        [MATRICES, noise(N, 1)],
        {"upper": False, "unitriangular": True},
    ),
    "cholesky": ([DEFINITE], {}),
    "cholesky of the upper triangle": ([DEFINITE], {"upper": True}),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_are_torchs(backend, name):
    arrays, options = CALLS[name]

    def observed(module, backend):
        def function(*tensors):
            out = getattr(module, name.split()[0])(*tensors, **options)
            return [*out] if name == "slogdet" else [out]

        outs, pullback = tc.vjp(function, *(tc.asarray(x, backend) for x in arrays))
        seeds = [tc.asarray(noise(*out.shape, seed=1), backend) for out in outs]
        return tc.to_numpy(trees.leaves((outs, pullback(seeds))))

    for found, wanted in zip(observed(tc, backend), observed(torch.linalg, "torch"), strict=True):
        np.testing.assert_allclose(found, wanted, 0, 1e-5 * np.abs(wanted).max())


def test_an_ill_conditioned_system_leaves_a_small_residual(backend):
    turn = orthogonal(N, N)
    a = (turn * np.logspace(0, -4, N) @ turn[::-1]).astype("float32")
    b = a @ noise(N)
    x = tc.to_numpy(tc.solve(tc.asarray(a, backend), tc.asarray(b, backend)))
    assert np.abs(a.astype("float64") @ x - b).max() < 1e-6


def test_a_badly_scaled_matrix_is_not_taken_for_singular(backend):
    scales = np.array([1e-15, 1, 1e15], "float32")
    found = tc.to_numpy(tc.inv(tc.asarray(orthogonal(3, 3) * scales, backend)))
    np.testing.assert_allclose(found * scales[:, None], orthogonal(3, 3).T, atol=1e-6)


def test_slogdet_beyond_the_range_of_the_determinant(backend):
    sign, logarithm = tc.to_numpy(
        tc.slogdet(tc.asarray(1e20 * np.eye(3, dtype="f")[::-1], backend))
    )
    assert sign == -1 and logarithm == pytest.approx(60 * np.log(10))


def test_the_derivatives_of_det_at_singular_matrices(backend):
    def gradient(x):
        return tc.grad(lambda x: tc.sum(tc.det(x)))(x)

    # Partial pivoting would meet a zero first.
    shift = tc.asarray(np.eye(3, k=1, dtype="float32"), backend)
    assert tc.to_numpy(gradient(shift)).tolist() == [[0, 0, 0], [0, 0, 0], [1, 0, 0]]
    # The cofactors of a 2 by 2 matrix are linear in it.
    _, change = tc.jvp(gradient, [tc.zeros(2, 2, like=shift)], [tc.asarray(SINGULAR, backend)])
    assert tc.to_numpy(change).tolist() == COFACTORS


def test_det_keeps_few_copies_of_its_matrix():
    x = np.tile(np.eye(60), (8, 1, 1))
    tracemalloc.start()
    try:
        tc.det(x)
        assert tracemalloc.get_traced_memory()[1] < 12 * x.nbytes
    finally:
        tracemalloc.stop()


def test_the_gradient_of_det_where_torch_has_no_values_to_read():
    x = torch.tensor([SINGULAR], requires_grad=True)
    assert torch.autograd.grad(torch.vmap(tc.det)(x).sum(), x)[0].tolist() == [COFACTORS]


def test_a_zero_on_the_diagonal_of_a_triangle_is_no_error(backend):
    a, b = tc.asarray([[0.0, 2.0], [2.0, 4.0]], backend), tc.ones(2, 1, backend=backend)
    assert tc.to_numpy(tc.solve_triangular(a, b, upper=True)).tolist() == [[np.inf], [0.25]]


@pytest.mark.parametrize("op", [tc.inv, tc.cholesky])
def test_a_singular_matrix_is_refused_while_a_gradient_is_taken(backend, op):
    with pytest.raises(tc.ArgumentError, match="each matrix must be"):
        tc.to_numpy(tc.vjp(op, tc.asarray(SINGULAR, backend))[0])


def test_a_static_graph_pivots_and_checks_anew():
    x = nn.Variable((3, 3), need_grad=True)
    results = [tc.det(x), tc.slogdet(x).sign, tc.inv(x)]
    for matrix in (np.eye(3), np.eye(3)[::-1], noise(3, 3)):
        x.d, determinant = matrix, np.linalg.det(matrix)
        expected = [determinant, np.sign(determinant), np.linalg.inv(matrix)]
        for found, wanted in zip(tc.to_numpy(results), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-5)
    x.d = 1
    with pytest.raises(tc.ArgumentError, match="singular"):
        tc.to_numpy(results)


@pytest.mark.parametrize("op", [tc.inv, tc.det, tc.cholesky, lambda x: tc.solve(x, x)])
def test_half_precision_passes_through(op):
    x = torch.tensor(DEFINITE[0, :3, :3], dtype=torch.bfloat16, requires_grad=True)
    torch.testing.assert_close(op(x), op(x.float()).bfloat16())
