"""What a report says of a model that uses a function with a defect. See also `quirks`."""

RECOMPUTE = (
    "nnabla can compute a gradient from stale memory when it recomputes; the port was compared "
    "with the source as it runs without recomputing"
)

_DROPS_NAN = "drops a NaN, and the port passes it on"
_CANCELS = (
    "takes the variance as the mean square less the squared mean, which cancels where the mean is "
    "much larger than the spread; the port does not"
)
_SENTINEL = (
    "drops a NaN, and gives {0} where all values are {1} that; the port gives the true extreme"
)
_STRAIGHT = "passes gradients straight through, and so does the port"
_LOSES_DIGITS = "loses the digits of a result close to 0, and the port does not"

# By function. Each completes a sentence that starts with its name.
DEFECTS = {
    **dict.fromkeys(("ReLU", "MaxPooling"), _DROPS_NAN),
    **dict.fromkeys(
        (
            *("BatchNormalization", "FusedBatchNormalization", "LayerNormalization"),
            *("GroupNormalization", "InstanceNormalization", "TensorNormalization"),
        ),
        _CANCELS,
    ),
    **dict.fromkeys(("Floor", "Ceil"), _STRAIGHT),
    **dict.fromkeys(("SoftPlus", "ELU"), _LOSES_DIGITS),
    "Max": _SENTINEL.format("-1e8", "below"),
    "Min": _SENTINEL.format("1e8", "above"),
    "Round": "rounds halves away from zero and " + _STRAIGHT,
    "Sign": "gives its `alpha` at 0 and " + _STRAIGHT,
    "GELU": "is the tanh form, and so is the port's",
    "HardSigmoid": "has slope 1/5, and so has the port's",
    "Swish": "has a gradient that cancels to 0 for large inputs, and the port's does not",
    "Div2": "has a wrong gradient for a divisor beyond 1e19 or 1e-19, and the port does not",
    **dict.fromkeys(("Pow2", "ATan2"), "has a NaN gradient where both operands are 0; the port 0"),
    "Prod": "gives a factor of 0 no gradient, and neither does the port",
    "NormNormalization": "ignores its eps on a CPU, and so does the port",
    "SigmoidCrossEntropy": "cuts its targets to integers, and so does the port",
    "RoiAlign": "gives NaN for a box that has no area, unless given a `sampling_ratio`; the port 0",
    "DeformableConvolution": (
        "has wrong gradients, or ends the process, unless all of its inputs need one; the port has "
        "those that it gives then"
    ),
    "ImageAugmentation": (
        "passes no gradient, and neither does the port. It draws each setting from 1,001 values, "
        "and the port from their whole range"
    ),
    **dict.fromkeys(
        ("FFT", "IFFT"), "runs only on a GPU; on a CPU, the port is compared with NumPy's transform"
    ),
    "BatchInv": "gives infinities or NaN for a singular matrix, where the port raises",
    "BatchCholesky": "gives wrong numbers for an indefinite matrix, where the port raises",
    "BatchDet": "has a NaN gradient at a singular matrix, and the port the right one",
    "BatchLogdet": "is infinite for a determinant beyond the range of float32, and the port is not",
    "MulN": "has a NaN gradient at a factor of 0, and the port the right one",
    **dict.fromkeys(
        ("TopKData", "NmsDetection2d"),
        "ranks equal values in no set order, and the port by position",
    ),
    "Mod2": "has no gradient, and the port gives it none",
    "Sort": (
        "moves gradients by the sorting permutation and not by its inverse, which is wrong, and "
        "the port does the same. It also leaves the order of ties to chance"
    ),
}
