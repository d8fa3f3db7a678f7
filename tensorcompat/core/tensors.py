"""Making tensors, and asking about them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar, overload

import numpy as np

from tensorcompat.core import checks, dtypes, plugins, trees
from tensorcompat.core.backend import Array, Backend, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, find_backend, public
from tensorcompat.core.dtypes import DType, DTypeName
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.seeding import seeded_block


class _HasShape(Protocol):
    @property
    def shape(self) -> object: ...


# Ops return Any, which fits both overloads of `to_numpy`. Between plain types mypy would then
# give Any again; between type variables it takes the first.
_OneTensor = TypeVar("_OneTensor", bound=_HasShape)
_Nest = TypeVar("_Nest", bound=Mapping[Any, Any] | Sequence[Any])


@public
def asarray(
    data: Any,
    backend: str | None = None,
    *,
    dtype: DType | None = None,
    like: Tensor = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Copies lists, numbers or any backend's tensor into a new tensor, with no gradient history.

    The backend is that of `like`, else that of `data`, else NumPy. `like` gives the device too,
    but not the dtype. Python floats become float32.

    >>> tc.asarray([[1.0, 2.0]])
    array([[1., 2.]], dtype=float32)
    """
    source = find_backend(data)
    if like is None and source is not None and backend in (None, source.owner(data).name):
        like = data
    target, like = placement(backend, like)
    array = _read(data)
    name: str
    if dtype is not None:
        name = checks.dtype_on(target, dtype)
    elif source is not None:
        name = _nearest_dtype(source.dtype_of(data), target)
    else:
        name = _nearest_dtype(_dtype_of_nested(data, array), target)
    if checks.flag(requires_grad, "requires_grad") and not dtypes.is_float(name):
        raise ArgumentError(f"requires_grad needs a floating-point dtype; got {name}")
    if device is not None:
        device = target.parse_device(device)
    if name == "bfloat16":  # NumPy lacks it, so torch has to do the rounding.
        staged = target.from_numpy(_cast(array, "float32"), like=like, device=device)
        return target.kernels["astype"](staged, dtype=name).requires_grad_(requires_grad)
    array = _cast(array, name, copy=target._keeps_arrays or not array.flags.writeable)
    return target.from_numpy(array, like=like, device=device, requires_grad=requires_grad)


def placement(backend: str | None, like: Tensor) -> tuple[Backend, Tensor]:
    """The backend that a new tensor belongs to, and `like` if that is of the same backend."""
    owner = None if like is None else backend_for(like, "like").owner(like)
    if backend is not None and type(backend) is not str:
        plugins.require_known(backend)
    if owner is not None and backend in (None, owner.name):
        return owner, backend_for(like).unwrapped(like)
    return plugins.load_backend("numpy" if backend is None else backend), None


def _read(data: Any) -> Array:
    def values(leaf: Any) -> Any:
        backend = find_backend(leaf)
        return leaf if backend is None else backend.to_numpy([leaf])[0]

    if isinstance(data, np.ma.MaskedArray):
        raise ArgumentError("data must not be a masked array; fill it first")
    try:
        # `asarray` copies it later.
        array = data if type(data) is np.ndarray else np.asarray(trees.map_leaves(values, data))
    except ValueError as error:
        if isinstance(error, ArgumentError):
            raise
        raise ArgumentError("data must be rectangular; its rows differ in length") from None
    if array.dtype.kind not in "biuf":
        raise ArgumentError(
            f"data must hold real numbers that fit in 64 bits; got {array.dtype.name}"
        )
    return array


def _dtype_of_nested(data: Any, array: Array) -> str:
    if array.dtype != np.float64:
        return str(array.dtype.name)
    # NumPy makes Python floats float64. They stay so only beside a tensor that is.
    kinds = {type(leaf) for leaf in trees.leaves(data)}
    if kinds == {int}:
        raise ArgumentError("data must hold integers that fit in int64")
    if kinds <= {bool, int, float}:
        return dtypes.DEFAULT_FLOAT
    found = [(find_backend(leaf), leaf) for leaf in trees.leaves(data)]
    named = {backend.dtype_of(leaf) for backend, leaf in found if backend is not None}
    return "float64" if "float64" in named or not named else dtypes.DEFAULT_FLOAT


def _nearest_dtype(name: str, target: Backend) -> str:
    if name in target.dtypes:
        return name
    if name == "float64":
        warnings.warn(f"{target.name} computes in float32; float64 data is narrowed", stacklevel=4)
        return "float32"
    raise ArgumentError(
        f"data must have one of the dtypes {', '.join(dtypes.DTYPES)}; got {name}. "
        "Pass dtype= to convert it"
    )


def _cast(array: Array, dtype: str, *, copy: bool = True) -> Array:
    if dtype in dtypes.INTEGERS and array.size and not np.can_cast(array.dtype, dtype):
        for extreme in (array.min(), array.max()):
            dtypes.convert_number(extreme.item(), dtype)
    with np.errstate(over="ignore"):
        return np.array(array, dtype, order="C") if copy else np.asarray(array, dtype, order="C")


@overload
def to_numpy(x: _OneTensor) -> Array: ...
@overload
def to_numpy(x: _Nest) -> Any: ...
@public
def to_numpy(x: Any) -> Any:
    """The current values, in an array of their own. Tuples, lists and dicts keep their structure.

    A static nnabla graph is brought up to date. It draws again only if its inputs have changed.

    >>> tc.to_numpy({"a": tc.asarray([1, 2])})
    {'a': array([1, 2])}
    """
    leaves = trees.leaves(x)
    positions: dict[Backend, list[int]] = {}
    for position, leaf in enumerate(leaves):
        if leaf is not None or x is None:
            positions.setdefault(backend_for(leaf, "input"), []).append(position)
    for backend, group in positions.items():
        arrays = backend.to_numpy([leaves[position] for position in group])
        for position, array in zip(group, arrays, strict=True):
            leaves[position] = array
    return trees.refill(x, leaves)


@public
def backend_of(x: Tensor) -> str:
    """The name of the backend that `x` belongs to.

    >>> tc.backend_of(np.ones(2))
    'numpy'
    """
    return backend_for(x, "input").owner(x).name


@public
def dtype_of(x: Tensor) -> DTypeName | Any:
    """The name of the dtype of `x`. On nnabla it is the logical dtype.

    >>> tc.dtype_of(tc.asarray([1, 2]))
    'int64'
    """
    # The Any in its type stands for the dtypes that no op takes, such as uint8.
    return backend_for(x, "input").dtype_of(x)


@public
def strides(x: Tensor) -> Shape:
    """The row-major strides of `x` in elements, which are what `as_strided` counts in.

    >>> tc.strides(np.ones((2, 3, 4)).T)
    (6, 2, 1)
    """
    backend_for(x, "input")
    return row_major_strides(tuple(x.shape))


def row_major_strides(shape: Sequence[int]) -> Shape:
    result = [1] * len(shape)
    for position in range(len(shape) - 1, 0, -1):
        result[position - 1] = result[position] * (shape[position] or 1)
    return tuple(result)


@public
def manual_seed(n: int) -> None:
    """Seeds every backend, including those not loaded yet. Each has its own stream of numbers.

    >>> tc.manual_seed(0)
    """
    seed = checks.integer(n, "n", minimum=0)
    if seeded_block() is not None:
        raise ArgumentError("it cannot be called inside `with tc.seeded`; nest another of those")
    plugins.pending_seed[:] = [seed]
    plugins.load_imported_frameworks()
    for backend in plugins.loaded.values():
        backend.manual_seed(seed)
