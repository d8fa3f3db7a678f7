"""Each op's generator reaches each class of input that applies to the op. No backend runs."""

import inspect
import itertools
import random
from dataclasses import replace

import pytest

import tensorcompat as tc
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import DTYPES
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_conformance.generate.coverage import classes_of
from tensorcompat_conformance.generate.routes import CHECK_OF_ROUTE
from tensorcompat_conformance.oracle.expectations import Oracle

# The cases of one job.
MOST_CASES = 500

OF_ANY_TENSOR = {"0-d", "empty", "size-1 axis", "non-contiguous", "offset"}
OF_FLOATS = {"exact zeros", "ties", "halves", "on a bound", "large", "large mean"}
OF_FLOATS |= {"infinities", "NaN", "second gradient"}

LONG_REDUCTIONS = """
    sum mean prod amax amin argmax argmin var std logsumexp vector_norm any all cumsum sort topk
    softmax log_softmax matmul linear einsum conv1d conv2d avg_pool1d avg_pool2d adaptive_avg_pool1d
    adaptive_avg_pool2d layer_norm batch_norm group_norm instance_norm rms_norm mse_loss l1_loss
    nll_loss smooth_l1_loss huber_loss kl_div binary_cross_entropy
    cross_entropy binary_cross_entropy_with_logits scaled_dot_product_attention broadcast_to
    conv3d avg_pool3d adaptive_avg_pool3d
"""
NEED_AN_AXIS = """
    conv3d conv_transpose3d max_pool3d avg_pool3d adaptive_avg_pool3d adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d max_unpool1d max_unpool2d max_unpool3d pixel_shuffle
    pixel_unshuffle im2col col2im
    cat chunk split unbind glu diagonal tril triu matmul overlap_add stft istft gru lstm roi_align
    conv1d conv2d conv_transpose1d conv_transpose2d max_pool1d max_pool2d avg_pool1d avg_pool2d
    adaptive_avg_pool1d adaptive_avg_pool2d interpolate layer_norm batch_norm group_norm
    instance_norm rms_norm bincount embedding_bag
"""
# The classes that the rules below would ask of these ops, and that they cannot have.
EXEMPT = [
    (NEED_AN_AXIS, {"0-d"}),
    # Its `dims` are counts.
    ("tile", {"negative axis"}),
    # Their tensors have one rank.
    ("stack", {"unequal ranks"}),
    # Their float tensors cannot have one shape, and boxes have no gradient.
    ("istft roi_align", {"same tensor twice"}),
    ("roi_align", {"some gradients only"}),
    # Which results these reach differs between PyTorch's own FFT libraries.
    ("stft istft", {"infinities", "NaN"}),
    ("fft ifft rfft irfft", {"0-d", "infinities", "NaN"}),
    # They take matrices. Which results an infinity reaches depends on the order of the steps.
    ("inv det slogdet solve cholesky", {"0-d", "infinities"}),
    ("solve_triangular matrix_power", {"0-d"}),
    # They take images, matrices or boxes, and an image has the rank of its grid.
    ("grid_sample sample_pixels affine_grid interpolate_at deform_conv2d nms nms_mask", {"0-d"}),
    ("grid_sample sample_pixels", {"unequal ranks"}),
    # Boxes and scores cannot have one shape, and have no gradient.
    ("nms nms_mask", {"same tensor twice", "some gradients only"}),
    # A case must have a certain result, which here leaves only empty tensors.
    ("rand_like randn_like", {"0-d", "non-contiguous", "offset", *OF_FLOATS} - {"second gradient"}),
    # They refuse these.
    ("multinomial binary_cross_entropy", {"infinities", "NaN"}),
    ("multinomial nll_loss ctc_loss", {"0-d"}),
    # Its gradient is by design not the slope of its value.
    ("stop_gradient", {"second gradient"}),
]


def accepts(case, dtypes):
    """Whether the op takes the case with its float tensors in these dtypes, the last repeated."""
    names = itertools.chain(dtypes, itertools.repeat(dtypes[-1]))
    leaves = [(x > 0).astype(next(names)) if x.dtype.kind == "f" else x for x in case.leaves]
    try:
        case.call(leaves, "numpy")
    except tc.ArgumentError:
        return False
    return True


def floats_of(case):
    return [x for x in case.leaves if x.dtype.kind == "f"]


def classes_asked_of(op, samples):
    """From the op's signature, and from what it accepts and returns."""
    parameters = inspect.signature(OPS[op].function).parameters
    kinds = [str(parameter.annotation) for parameter in parameters.values()]
    asked = set(OF_ANY_TENSOR)
    if "Operand" in kinds:
        asked.add("Python scalar")
    if "backend" in parameters and "x" not in parameters:  # Its tensor only gives the place.
        return asked
    if any(name.strip("s01") in ("dim", "start_dim") for name in parameters):
        asked.add("negative axis")
    if op in LONG_REDUCTIONS.split():
        asked.add("long reduction")
    simplest = samples[0]
    if floats_of(simplest):
        asked |= OF_FLOATS
        asked |= {"integers"} if accepts(simplest, ["int64"]) else set()
        asked |= {"bools"} if accepts(simplest, ["bool"]) else set()
        if not any(out.dtype.kind == "f" for out in simplest.reference()):
            asked.remove("second gradient")
    for case in [case for case in samples if len(floats_of(case)) > 1][:1]:
        asked |= {"unequal ranks", "same tensor twice", "some gradients only"}
        asked |= {"mixed dtypes"} if accepts(case, ["float32", "float64"]) else set()
    return asked.difference(*(classes for ops, classes in EXEMPT if op in ops.split()))


def has_a_second_gradient(case):
    if CHECK_OF_ROUTE[case.extra_route] != "second_gradient":
        return False
    oracle = Oracle(case)
    return case.extra_route in oracle.routes and oracle.expected(case.extra_route) is not None


def missed_by(source):
    rng = random.Random(0)
    cases = (source.case(rng.randbytes(256)) for _ in range(MOST_CASES))
    samples = [source.case(b""), *itertools.islice(cases, 12)]
    missing = classes_asked_of(source.op, samples)
    for case in itertools.chain(samples, cases):
        missing -= classes_of(case)
        if "second gradient" in missing and has_a_second_gradient(case):
            missing.remove("second gradient")
        if not missing:
            break
    return missing


@pytest.mark.parametrize("op", sorted(OPS))
def test_the_generator_reaches_every_class_that_applies(op):
    assert missed_by(valid_cases(op, DTYPES, 1, "")) == set()


def test_a_narrowed_generator_is_noticed():
    source = valid_cases("sum", ["float32"], 1, "")
    narrowed = replace(source, generator=valid_cases("sin", DTYPES, 1, "").generator)
    assert missed_by(narrowed) == {"negative axis", "long reduction", "integers", "bools"}
