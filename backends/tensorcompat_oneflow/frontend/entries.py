"""The functions, methods and properties through which a model reaches OneFlow."""

from __future__ import annotations

import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import oneflow as flow
from oneflow.nn.modules.instancenorm import _InstanceNorm
from oneflow.utils.checkpoint import checkpoint

from tensorcompat.extend import Function, ops
from tensorcompat_oneflow.autodiff import OneFlowAutodiff, apply_function

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Entry:
    # Its key in the tables of translations, guards and rewrites.
    name: str
    # What the user calls it.
    label: str
    native: Function
    # A "composite" is written in Python, over other entries. An "op" is tensorcompat's.
    kind: Literal["kernel", "composite", "op"] = "kernel"
    # Whether it writes to its first argument.
    writes: bool = False
    # Gives the arguments that the tables take, where these are not the native ones.
    arrange: Function | None = None

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        if self.arrange is not None:
            return self.arrange(*args, **kwargs), {}
        first = next((name for name in ("input", "x") if name in kwargs), None)
        if first is None or args or "condition" in kwargs:
            return args, kwargs
        return (kwargs[first],), {name: value for name, value in kwargs.items() if name != first}


def _pairs(text: str) -> dict[str, str]:
    return {alias: name for alias, _, name in (pair.partition(":") for pair in text.split())}


_OPERATORS = _pairs("""
    add:add sub:sub mul:mul truediv:div floordiv:floor_divide mod:fmod pow:pow matmul:matmul
    and:logical_and or:logical_or xor:logical_xor neg:negative abs:abs invert:logical_not
    eq:broadcast_equal ne:not_equal lt:less le:less_equal gt:greater ge:greater_equal
    getitem:getitem
""")
# The methods that `oneflow._C` has under another name.
_METHODS = _pairs("""
    arccos:acos arccosh:acosh arcsin:asin arcsinh:asinh arctan:atan arctanh:atanh neg:negative
    gt:greater ge:greater_equal lt:less le:less_equal ne:not_equal bmm:batch_matmul
    sum:reduce_sum mean:reduce_mean all:reduce_all any:reduce_any nansum:reduce_nansum
    unfold:unfold_tensor reshape_as:reshape_like view_as:reshape_like
    bool:to byte:to int:to long:to half:to bfloat16:to float:to double:to type:to cpu:to cuda:to
""")
# These neither read nor write a value.
_METADATA = """
    storage_offset stride is_contiguous is_pinned is_floating_point size dim ndimension nelement
    numel element_size get_device global_id check_meta_consistency retain_grad
"""
_READERS = "__bool__ __float__ __int__ __index__ __array__ numpy to_numpy tolist item"
_PRINTERS = "__repr__ __str__ __format__"
_GPU_QUERIES = "get_device_name get_device_properties get_device_capability"
# By the id of a type such as `cuda.FloatTensor`: that of the CPU.
GPU_TYPES = {
    id(kind): getattr(flow, name)
    for name, kind in vars(flow.cuda).items()
    if isinstance(kind, type(flow.FloatTensor))
}
GENERATOR = type(flow.default_generator)
# The layers that OneFlow computes in pieces: each one's translation, and the attributes it takes.
_LAYERS = {
    flow.nn.Linear: ("functional.linear", "weight", "bias"),
    flow.nn.GroupNorm: ("GroupNorm", "num_groups", "weight", "bias", "eps"),
    _InstanceNorm: ("InstanceNorm", "weight", "bias", "eps"),
}


def _kernel(label: str, name: str, native: Function) -> Entry:
    return Entry(name.removesuffix("_"), label, native, writes=name.endswith("_"))


def _functions() -> Iterator[Entry]:
    for name, function in vars(flow._C).items():
        if isinstance(function, types.BuiltinFunctionType):
            yield _kernel(name, name, function)
        elif isinstance(function, type(flow.FloatTensor)):
            yield Entry("tensor", name, function)
    for name in vars(ops)["__all__"]:
        yield Entry(f"tc.{name}", f"tc.{name}", getattr(ops, name), "op")
    for name in ("linear", "layer_norm"):
        yield Entry(f"functional.{name}", name, getattr(flow.nn.functional, name), "composite")
    yield Entry("region", "checkpoint", checkpoint)
    yield Entry("custom", "a custom gradient", apply_function, "composite")
    yield Entry("read", "to_dlpack", flow.to_dlpack)
    for name, kind in vars(flow.cuda).items():
        if id(kind) in GPU_TYPES:
            yield Entry("tensor", name, kind)
    for name in _GPU_QUERIES.split():
        yield Entry("gpu", f"cuda.{name}", getattr(flow.cuda, name))
    yield Entry("generator", "Generator", flow.Generator)
    seeding = flow.manual_seed, flow.cuda.manual_seed, flow.cuda.manual_seed_all
    for function in (*seeding, flow.set_rng_state):
        yield Entry("seed", function.__name__, function)
    for function in (flow.autograd.grad, flow.autograd.backward):
        yield Entry("differentiate", "a backward pass inside forward", function)


def _methods() -> Iterator[tuple[str, Entry]]:
    own = vars(flow.Tensor)
    for name, method in own.items():
        if isinstance(method, types.MethodDescriptorType) and name not in _METADATA.split():
            yield name, _kernel(name, _METHODS.get(name, name), method)
    for operator, name in _OPERATORS.items():
        plain, reflected, inplace = (f"__{prefix}{operator}__" for prefix in ("", "r", "i"))
        yield plain, Entry(name, name, own[plain])
        if reflected in own:
            yield reflected, Entry(name, name, own[reflected], arrange=lambda x, y: (y, x))
        if inplace in own:
            yield inplace, Entry(name, name, own[inplace], writes=True)
    yield "__setitem__", Entry("setitem", "setitem", own["__setitem__"], writes=True)
    yield "__init__", Entry("construct", "Tensor", own["__init__"])
    for name in ("copy_", "normal_", "uniform_"):
        yield name, Entry(f"Tensor.{name}", name, own[name], writes=True)
    for name in _READERS.split():
        yield name, Entry("read", f"{name.strip('_')}()", own[name])
    for name in _PRINTERS.split():
        yield name, Entry("print", name, own[name])


def _layer(owner: type, name: str, *attributes: str) -> Entry:
    def arrange(layer: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return (*args, *kwargs.values(), *(getattr(layer, key) for key in attributes))

    return Entry(name, owner.__name__, vars(owner)["forward"], "composite", arrange=arrange)


FUNCTIONS = list(_functions())
METHODS: dict[tuple[type, str], Entry] = {
    **{(flow.Tensor, name): entry for name, entry in _methods()},
    **{(owner, "forward"): _layer(owner, *rest) for owner, rest in _LAYERS.items()},
    **{
        (GENERATOR, name): Entry("seed", name, getattr(GENERATOR, name))
        for name in ("manual_seed", "set_state")
    },
    (flow.nn.Module, "__call__"): Entry("module", "a module", flow.nn.Module.__call__),
    (OneFlowAutodiff, "recompute"): Entry(
        "region", "tc.recompute", OneFlowAutodiff.recompute, arrange=lambda _, run, __: (run,)
    ),
}
FUNCTION_APPLY = Entry(
    "custom", "a custom Function", vars(flow.autograd.Function)["apply"].__func__, "composite"
)
GET_DATA = Entry("detach", "data", flow.Tensor.data.__get__)
SET_DATA = Entry("set_data", "data", flow.Tensor.data.__set__)
SET_REQUIRES_GRAD = Entry("requires_grad", "requires_grad", flow.Tensor.requires_grad.__set__)
