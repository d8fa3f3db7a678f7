"""A whole backend: a tensor type and the primitives. tensorcompat supplies every op and gradient.

NumPy stands in for your framework here. Install this folder, then run
`tensorcompat check --backend boxes`.
"""

import math

import numpy as np

from tensorcompat.extend import Backend, Table, require_within


class Box:
    """tensorcompat reads `shape`, and asks the backend for all else."""

    def __init__(self, array):
        self.array = np.asarray(array)
        self.shape = self.array.shape


KERNELS = Table()
generator = np.random.default_rng()


def on_arrays(function):
    """Makes a kernel. Operands come by position and all else by keyword, already checked."""

    def kernel(*operands, **params):
        dtype = next(x.array.dtype for x in operands if isinstance(x, Box))
        with np.errstate(all="ignore"):
            # One operand of a binary kernel may be a Python number.
            arrays = [x.array if isinstance(x, Box) else np.asarray(x, dtype) for x in operands]
            return Box(function(*arrays, **params))

    return kernel


def along(dim, key):
    return (*[slice(None)] * dim, key)


def wide(x):
    """Long sums in float32 would lose digits."""
    return x.astype(np.float64) if x.dtype.kind == "f" else x


def power(a, b):
    if a.dtype.kind == "f":
        return a**b
    # A negative power of an integer is 0, but for the bases 1 and -1.
    return (a ** np.where(b < 0, b & 1, b) * ((b >= 0) | (abs(a) == 1))).astype(a.dtype)


def put(x, index, dim, length):
    out = np.zeros((*x.shape[:dim], length, *x.shape[dim + 1 :]), wide(x).dtype)
    np.add.at(out, along(dim, index), x)
    return out.astype(x.dtype)


def argsort(x, dim, descending):
    """Equal values keep their order, and NaN is the largest."""
    if descending:
        return x.shape[dim] - 1 - np.flip(argsort(np.flip(x, dim), dim, False), dim)
    return np.argsort(x, dim, kind="stable").astype(np.int64)


def check_index(index, size, negative, complaint):
    if index.size:
        require_within(int(index.min()), int(index.max()), size, negative, complaint)
    return np.where(index < 0, index + size, index)


PRIMITIVES = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.true_divide,
    "pow": power,
    "fmod": np.fmod,
    "quotient": lambda a, b: (a - np.fmod(a, b)) // b,
    "floor": np.floor,
    "sin": np.sin,
    "cos": np.cos,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "atan2": np.arctan2,
    "erf": lambda x: np.vectorize(math.erf, [x.dtype])(x),
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "select": lambda a, b, condition: np.where(condition, a, b),
    "astype": lambda x, dtype: x.astype(dtype),
    "stop_gradient": lambda x: x,
    "full": lambda like, shape, value, dtype: np.full(shape, value, dtype),
    "uniform": lambda like, shape: generator.random(shape, np.float32),
    "reshape": lambda x, shape: x.reshape(shape),
    "permute": lambda x, dims: x.transpose(dims),
    "broadcast_to": lambda x, shape: np.broadcast_to(x, shape),
    "cat": lambda *parts, dim: np.concatenate(parts, dim),
    "narrow": lambda x, dim, start, length: x[along(dim, slice(start, start + length))],
    "take": lambda x, index, dim: np.take(x, index, dim),
    "put": put,
    "check_index": check_index,
    "nonzero": lambda mask: np.flatnonzero(mask).astype(np.int64),
    "sum": lambda x, dims: wide(x).sum(dims, keepdims=True).astype(x.dtype),
    "cumsum": lambda x, dim: wide(x).cumsum(dim).astype(x.dtype),
    "amax": lambda x, dims: x.max(dims, keepdims=True),
    "argsort": argsort,
    "matmul": np.matmul,
}
KERNELS.update({name: on_arrays(function) for name, function in PRIMITIVES.items()})


@KERNELS.register("tanh")
def tanh(x):
    """Any other kernel is optional, and takes the place of its decomposition."""
    return Box(np.tanh(x.array))


# Optional: the framework's own functions, with the ops' arguments, for `check --native`.
NATIVE_CALLS = {
    "abs": lambda x: Box(np.abs(x.array)),
    "flip": lambda x, dims: Box(np.flip(x.array, dims)),
    # It overflows for large inputs, as that check shows.
    "softplus": lambda x: Box(np.log1p(np.exp(x.array))),
}


class BoxBackend(Backend):
    name = "boxes"
    version = "1.0"
    tensor_types = (Box,)
    kernels = KERNELS
    native_calls = NATIVE_CALLS

    def dtype_of(self, x):
        return x.array.dtype.name

    def from_numpy(self, array, *, like=None, device=None, requires_grad=False):
        return Box(array)

    def to_numpy(self, tensors):
        return [np.array(x.array, order="C") for x in tensors]

    def manual_seed(self, seed):
        self.set_random_state(np.random.default_rng(seed).bit_generator.state)

    def random_state(self):
        return generator.bit_generator.state

    def set_random_state(self, state):
        generator.bit_generator.state = state


backend = BoxBackend()
