"""Makes Python names from those in a model, which may hold anything."""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
import unicodedata
from collections.abc import Iterable

# What `nn.ModuleDict` has already.
MODULE_ATTRIBUTES = frozenset(
    """T_destination add_module apply bfloat16 buffers call_super_init children clear compile cpu
    cuda double dump_patches eval extra_repr float forward forward_eval forward_train get_buffer
    get_extra_state get_parameter get_submodule half ipu items keys load_state_dict modules mtia
    named_buffers named_children named_modules named_parameters parameters pop
    register_backward_hook register_buffer register_forward_hook register_forward_pre_hook
    register_full_backward_hook register_full_backward_pre_hook register_load_state_dict_post_hook
    register_load_state_dict_pre_hook register_module register_parameter
    register_state_dict_post_hook register_state_dict_pre_hook requires_grad_ set_extra_state
    set_submodule share_memory state_dict to to_empty train training type update values xpu
    zero_grad""".split()  # noqa: SIM905
)
# What the written file defines or imports, and the names that look like digits.
FILE_NAMES = frozenset(
    [*dir(builtins), "F", "Path", "checkpoint", "device", "load", "load_file", "math", "nn"]
) | {"self", "torch", "dtype", "sizes", "I", "O", "l"}


def identifier(text: str, fallback: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")[:60]
    name = f"{fallback}{name}" if not name or name[0].isdigit() else name
    return f"{name}_" if keyword.iskeyword(name) else name


class Namespace:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def claim(self, name: str) -> str:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        found = next(n for n in itertools.chain([name], numbered) if n not in self._taken)
        self._taken.add(found)
        return found

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def copy(self) -> Namespace:
        return Namespace(self._taken)
