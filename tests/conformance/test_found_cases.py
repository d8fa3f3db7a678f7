"""Cases that a check once failed, by the fault of an adapter or of the oracle."""

from pathlib import Path

import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat_conformance.case import Case

FOUND = sorted(Path(__file__).with_name("found").glob("*.json"))
LONG = np.random.default_rng(0).integers(-3, 4, (200_000, 2))


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.stem)
def test_it_passes(command, path):
    result = command("replay", path)
    assert result.status == 0, result.out


def test_the_reference_sums_integers_exactly_for_a_float64_result():
    case = Case("log_softmax", "int64", [{"leaf": 0}, 0], {"dtype": "float64"}, [LONG], ["plain"])
    case.labels.append("long reduction")
    values, counts = np.unique(LONG[:, 0], return_counts=True)
    right = LONG[0, 0] - np.log(np.sum(counts * np.exp(values)))
    assert abs(case.reference()[0][0, 0] - right) < 1e-14


def test_a_long_float64_variance_keeps_its_digits_on_torch():
    exact = np.sort(LONG, 0) * 0.1
    found = tc.to_numpy(tc.var(tc.asarray(exact, "torch"), 0, correction=0))
    np.testing.assert_allclose(found, exact.astype(np.longdouble).var(0).astype(float), rtol=7e-15)
