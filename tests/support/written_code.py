"""Writes a model as PyTorch code and loads that, for the tests of what the code then does."""

import itertools
import math
import runpy

import torch

from tensorcompat.porting import exporting
from tensorcompat_torch.emitter.helpers import HELPERS

# The names that an expression of the written code may use.
SCOPE = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "math": math, "device": "cpu"}
SCOPE["itertools"] = itertools
exec("\n".join(HELPERS.values()), SCOPE)


def written(model, folder):
    """The code, once it has passed its trials, and the module that it loads."""
    report = exporting.write(model, "torch", folder)
    code = (folder / "model.py").read_text()
    assert report.ok, f"{report}\n{code}"
    return code, runpy.run_path(str(folder / "model.py"))["load"]()
