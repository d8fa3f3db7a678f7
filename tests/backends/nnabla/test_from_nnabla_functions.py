"""Each translation against nnabla's own function, in values, gradients and state."""

from collections import OrderedDict

import nnabla as nn
import numpy as np
import pytest

from support.nnabla_cases import CASES, Draw
from tensorcompat.extend import load_backend
from tensorcompat.ir.program import Program
from tensorcompat.porting import ported_module
from tensorcompat.porting.capture import axes
from tensorcompat.porting.source.interface import Subject
from tensorcompat.porting.source.seeded_random import giving
from tensorcompat.porting.verify.run_once import observe
from tensorcompat_nnabla.frontend.coverage import covered
from tensorcompat_nnabla.frontend.function_source import FunctionSource

SEEDS = 3


def both_sides(make, seed, target):
    scope = OrderedDict()

    def model(unused):
        with nn.parameter_scope("", scope):
            return make(Draw(seed))

    source, examples = (
        FunctionSource(model),
        axes.examples_from((np.ones(1, "float32"),), ["unused"]),
    )
    call = examples.call("eval")
    weights = source.weights(call)
    with source.prepared(call) as subject:
        expected = observe(subject, call, load_backend("nnabla"), weights)
    program = Program(examples.signature, {"eval": source.record("eval", examples)})
    host = ported_module.build(program, weights, target, "eval")
    with giving(call.draws):
        subject = Subject(host, lambda: ported_module.tensors_of(host))
        return observe(subject, call, load_backend(target), weights), expected


@pytest.mark.parametrize("name", CASES)
def test_a_translation_agrees_with_the_function(name):
    for seed in range(SEEDS):
        found, expected = both_sides(CASES[name], [seed, *name.encode()], "numpy")
        for key, wanted in expected.items():
            scale = max(np.abs(wanted[np.isfinite(wanted)]).max(initial=0), 1)
            got = found.get(key, np.zeros_like(wanted))
            assert (got.shape, got.dtype) == (wanted.shape, "float32"), (seed, key)
            np.testing.assert_allclose(got, wanted, atol=1e-4 * scale, err_msg=f"{seed} {key}")


def test_every_translation_has_a_case():
    assert sorted(CASES) == sorted(name for names in covered().values() for name in names)
