"""Makes the results of creation ops take data, as any input of a graph does.

A pass would overwrite the result of a function such as `constant`, and a Variable with no function
reloads from an .nnp file as zeros. So the result has a function that does nothing: an in-place
reshape, whose output is then given memory of its own.
"""

from __future__ import annotations

import nnabla as nn

from tensorcompat.extend import Tensor
from tensorcompat_nnabla import functions as F, settings, tensors


def feedable(made: Tensor) -> Tensor:
    dtype = tensors.dtype_of(made)
    out = made
    if made.parent is not None and settings.own.gradients:
        if not tensors.has_values(made.data):
            made.forward()
        with settings.changed(eager=False, region=None):
            out = F.reshape(made, made.shape, inplace=True)
        out.parent.tags = {tensors.FEEDABLE: True}
        out.data, made.data = made.data, nn.NdArray(made.shape)
        out.apply(persistent=True, recompute=False)
        if dtype != "float32":
            out.data.cast(dtype)
    if tensors.is_no_step(out.parent):
        tensors.require_exact_values(out.data, dtype)
        out.info = tensors.Tag(dtype, computed_eagerly=True, is_input=True)
    return out
