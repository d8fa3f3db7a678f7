"""What to write in place of a name that `tc`, `tc.nn` or `tc.optim` does not have."""

from __future__ import annotations

import sys

_PACKAGES = {"tensorcompat": "tc", "tensorcompat.nn": "tc.nn", "tensorcompat.optim": "tc.optim"}

# What NumPy, JAX, TensorFlow, PyTorch and nnabla call our functions, where spelling is no guide.
_OTHER_NAMES = {
    "tc.abs": "absolute fabs",
    "tc.amax": "reduce_max",
    "tc.amin": "reduce_min",
    "tc.asarray": "array tensor as_tensor from_numpy constant convert_to_tensor",
    "tc.astype": "cast to",
    "tc.broadcast_to": "expand broadcast",
    "tc.cat": "concat concatenate hstack vstack",
    "tc.clamp": "clip clip_by_value",
    "tc.cross_entropy": "CrossEntropyLoss softmax_cross_entropy",
    "tc.binary_cross_entropy": "BCELoss",
    "tc.binary_cross_entropy_with_logits": "BCEWithLogitsLoss sigmoid_cross_entropy",
    "tc.div": "divide true_divide",
    "tc.eq": "equal",
    "tc.gather": "take_along_axis take_along_dim",
    "tc.ge": "greater_equal",
    "tc.gt": "greater",
    "tc.index_select": "take",
    "tc.le": "less_equal",
    "tc.linear": "affine",
    "tc.lt": "less",
    "tc.manual_seed": "seed set_seed",
    "tc.matmul": "dot mm bmm batch_matmul",
    "tc.mean": "average reduce_mean",
    "tc.mul": "multiply",
    "tc.ne": "not_equal",
    "tc.neg": "negative",
    "tc.pow": "power",
    "tc.rand": "random uniform",
    "tc.randn": "normal standard_normal",
    "tc.randperm": "permutation",
    "tc.recompute": "checkpoint remat",
    "tc.remainder": "mod",
    "tc.reshape": "view",
    "tc.save_weights": "save",
    "tc.silu": "swish",
    "tc.stop_gradient": "detach no_grad",
    "tc.sub": "subtract",
    "tc.sum": "reduce_sum",
    "tc.to_numpy": "numpy item",
    "tc.transpose": "swapaxes swapdims",
    "tc.unsqueeze": "expand_dims",
    "tc.value_and_grad": "grad_and_value backward",
    "tc.vector_norm": "norm",
    "tc.nn.Linear": "Dense",
    "tc.nn.call": "functional_call apply",
    "tc.nn.parameters": "named_parameters get_parameters",
    "tc.optim.SGD": "Momentum",
    "tc.optim.clip_by_norm": "clip_grad_norm clip_by_global_norm",
}
_ADVICE = {
    "functional": "the functions are in tc itself, as in tc.relu",
    "linalg": "the functions are in tc itself, as in tc.inv",
    **dict.fromkeys(
        ("complex", "real", "imag", "view_as_real", "view_as_complex"),
        "a complex tensor is a real one with a last axis of 2",
    ),
    "lr_scheduler": "for a schedule, set optimizer.lr before each step",
}
_FLOATS_AND_INTEGERS = ("bool", "int32", "int64", "float16", "bfloat16", "float32", "float64")


def missing_name(package: str, name: str) -> AttributeError:
    message = f"module {package!r} has no attribute {name!r}"
    advice = None if name.startswith("_") else _advice(package, name)
    return AttributeError(f"{message}; {advice}" if advice else message)


def _bare(name: str) -> str:
    return name.lower().replace("_", "")


def _public(package: str) -> dict[str, str]:
    """Nothing is imported for this, since tools probe every loaded module with `hasattr`."""
    names = getattr(sys.modules.get(package), "__all__", ())
    return {_bare(name): f"{_PACKAGES[package]}.{name}" for name in names}


def _advice(package: str, name: str) -> str | None:
    import difflib

    if name in _FLOATS_AND_INTEGERS:
        return f'a dtype is given by its name, as in dtype="{name}"'
    if name in _ADVICE:
        return _ADVICE[name]
    own, bare = _public(package), _bare(name)
    # A class such as tc.Linear is more likely a layer than the op of that spelling.
    order = list(_PACKAGES) if name[:1].islower() else list(reversed(_PACKAGES))
    tables = [*map(_public, order)]
    tables.append({_bare(x): ours for ours, names in _OTHER_NAMES.items() for x in names.split()})
    spelling = bare.replace("arc", "a", 1) if bare.startswith("arc") else bare
    found = [table[spelling] for table in tables if spelling in table][:1]
    found = found or [own[close] for close in difflib.get_close_matches(bare, own, 2, 0.75)]
    hints = [f"did you mean {' or '.join(found)}?"] if found else []
    is_class_found = any(x.count(".") > 1 for x in found)
    if package == "tensorcompat" and name[:1].isupper() and not is_class_found:
        hints.insert(0, "layers are in tc.nn, and optimisers in tc.optim")
    if package == "tensorcompat.optim" and not found:
        hints.append(f"it has {', '.join(own.values())}")
    return "; ".join(hints)
