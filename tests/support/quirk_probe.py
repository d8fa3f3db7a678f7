"""Runs the scripts of a quirk record inside a worker, since some end the process."""

import importlib

import numpy as np

import tensorcompat as tc

MODULES = {
    "torch": {"torch": "torch"},
    "oneflow": {"flow": "oneflow"},
    "nnabla": {"nn": "nnabla", "F": "nnabla.functions"},
}


def evaluate(backend, script):
    def array(data, dtype=None, requires_grad=False):
        return tc.asarray(data, backend.name, dtype=dtype, requires_grad=requires_grad)

    scope = {name: importlib.import_module(path) for name, path in MODULES[backend.name].items()}
    scope |= {"np": np, "tc": tc, "array": array}
    *statements, last = script.splitlines()
    try:
        exec("\n".join(statements), scope)
        reply = {"value": tc.to_numpy(tc.asarray(eval(last, scope), "numpy", dtype="float64"))}
    except Exception as error:
        reply = {"error": type(error).__name__, "message": str(error)}
    if "flow" in scope:  # Or a queued kernel would end the process during the next script.
        scope["flow"]._oneflow_internal.eager.Sync()
    yield reply
