"""NumPy's kernels behind a tensor type of their own, with the fault that PLANTED_FAULT names.

With this folder on the path, the backend is found by its entry point.
"""

import functools
import os

import numpy as np
from planted_faults import FAULTS, hang

import tensorcompat as tc
from tensorcompat.extend import KERNELS, ArgumentError, Backend, load_backend, trees

NUMPY = load_backend("numpy")


class Boxed:
    def __init__(self, array, device):
        self.array, self.device = np.asarray(array), device
        self.shape, self.dtype = self.array.shape, self.array.dtype


class FaultyBackend(Backend):
    name = "faulty"
    version = "1.0"
    tensor_types = (Boxed,)
    kernels = NUMPY.kernels
    fault = None
    # After this many kernels it stands still, so that a test can act in the middle of a run.
    kernels_left = int(os.environ.get("PLANTED_STALL_AFTER", -1))

    def dtype_of(self, x):
        return x.dtype.name

    def from_numpy(self, array, *, like=None, device=None, requires_grad=False):
        return Boxed(array, device or ("cpu" if like is None else like.device))

    def to_numpy(self, tensors):
        return [np.array(x.array, order="C") for x in tensors]

    def manual_seed(self, seed):
        NUMPY.manual_seed(seed)

    def random_state(self):
        return NUMPY.random_state()

    def set_random_state(self, state):
        NUMPY.set_random_state(state)

    def device_of(self, x):
        return x.device

    def parse_device(self, device):
        if device not in ("cpu", "card"):
            raise ArgumentError(f"faulty cannot use the device {device}")
        return device

    def run(self, kernel, operands, params):
        self.kernels_left -= 1
        if self.kernels_left == 0:
            hang()
        device = next(x.device for x in operands if isinstance(x, Boxed))
        compute, fault = kernel, self.fault
        if fault and fault.kernel == kernel.name and not fault.in_rule and device in fault.devices:
            compute = functools.partial(fault.wrong, kernel)
        elif kernel.name not in self.kernels:
            return kernel.decompose(operands, params)
        with np.errstate(all="ignore"):
            result = compute(*(x.array if isinstance(x, Boxed) else x for x in operands), **params)
        return trees.map_leaves(lambda array: Boxed(array, device), result)


def plant(backend, name):
    """A worker can be asked to run this, which is cheaper than starting one for each fault."""
    backend.fault = fault = FAULTS[name] if name else None
    if fault is not None and fault.in_rule:
        kernel = KERNELS[fault.kernel]
        right, *others = kernel.vjp

        def rule(g, *args, **params):
            if backend.fault is fault and tc.backend_of(g) == backend.name:
                return fault.wrong(right, g, *args, **params)
            return right(g, *args, **params)

        object.__setattr__(kernel, "vjp", (rule, *others))
    yield name


backend = FaultyBackend()
next(plant(backend, os.environ.get("PLANTED_FAULT")))
