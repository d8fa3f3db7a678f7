"""The written file: its imports, the model's class, the helpers that this needs, and `load`."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat.codegen.helpers import with_those_of_helpers
from tensorcompat.codegen.naming import RESERVED, Namespace, class_name, identifier
from tensorcompat.codegen.statements import Def, Indented
from tensorcompat.codegen.syntax import names_in
from tensorcompat_torch.emitter.helpers import HELPERS

WEIGHTS = "weights.safetensors"

_FILE = '''"""{name}, from {source}. `load()` gives it with its weights."""

{imports}

class {name}(nn.Module):
{methods}

{helpers}

def load(path=None):
    """The model with its weights, in {mode} mode."""
    model = {name}()
    model.load_state_dict(load_file(path or Path(__file__).with_name("{weights}")))
    return model.{mode}()
'''
_USED_BY_FILE = {"Path", "load_file", "nn"}
# By the name that each defines.
_IMPORTS = {
    "itertools": "import itertools",
    "math": "import math",
    "Path": "from pathlib import Path\n",
    "torch": "import torch",
    "load_file": "from safetensors.torch import load_file",
    "nn": "from torch import nn",
    "F": "from torch.nn import functional as F",
    "checkpoint": "from torch.utils.checkpoint import checkpoint",
}
# No variable may hide one of these.
FILE_NAMES = RESERVED | {*_IMPORTS, *HELPERS, "load", "device", "dtype"}


def file_text(methods: Sequence[Def], *, name: str, source: str, mode: str) -> str:
    """`name` is the model's, `source` the framework that it came from, and `mode` its mode."""
    used = with_those_of_helpers(names_in(methods) | _USED_BY_FILE, HELPERS)
    return _FILE.format(
        name=Namespace(FILE_NAMES - (HELPERS.keys() - used)).claim(class_name(name)),
        source=identifier(source, "backend"),
        imports="\n".join(line for module, line in _IMPORTS.items() if module in used),
        methods=Indented(methods).text,
        helpers="\n".join(text for helper, text in HELPERS.items() if helper in used),
        weights=WEIGHTS,
        mode=mode,
    )
