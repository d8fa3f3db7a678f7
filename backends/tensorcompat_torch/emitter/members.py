"""The statements of the written `__init__`, which make its modules, layers and tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tensorcompat.codegen.layers import Layer
from tensorcompat.codegen.members import Members, WrittenMember
from tensorcompat.codegen.statements import Assign, Statement
from tensorcompat.codegen.syntax import Attribute, Code, call, method
from tensorcompat.extend import Array
from tensorcompat.porting.emitter import Weight
from tensorcompat_torch.emitter.entries import dtype_code
from tensorcompat_torch.emitter.layer_table import COUNTER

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


class TorchMembers(Members):
    """`options` has further arguments for some layers' constructors."""

    RESERVED = MODULE_ATTRIBUTES

    def __init__(
        self,
        weights: Mapping[str, Weight],
        constants: Mapping[str, Array],
        layers: Sequence[Layer],
        options: Mapping[Layer, Mapping[str, float]],
    ) -> None:
        self._options = options
        super().__init__(weights, constants, layers)

    def declare_module(self, member: WrittenMember, *, is_numbered: bool) -> Iterator[Statement]:
        yield Assign(member.code, call("nn.ModuleDict" if is_numbered else "nn.Module"))

    def declare_layer(self, member: WrittenMember, layer: Layer) -> Iterator[Statement]:
        tensors = dict(layer.members)
        if "running_mean" in tensors and COUNTER not in tensors:
            self.extras[member.key(COUNTER)] = np.zeros((), np.int64)
        yield Assign(member.code, layer.constructor.with_keywords(**self._options.get(layer, {})))
        parameters = {name: x for name, x in tensors.items() if name.startswith(("weight", "bias"))}
        frozen: list[Code] = [
            Attribute(member.code, name)
            for name, laid in parameters.items()
            if laid.is_blank or self._weights[laid.name].role == "frozen"
        ]
        for target in [member.code] if frozen and len(frozen) == len(parameters) else frozen:
            yield method(target, "requires_grad_", False)

    def declare_tensor(
        self, parent: WrittenMember, member: WrittenMember, array: Array, role: str
    ) -> Iterator[Statement]:
        typed = {} if array.dtype == np.float32 else {"dtype": dtype_code(array.dtype.name)}
        zeros = call("torch.zeros", *(array.shape or [()]), **typed)
        if role in ("trained", "frozen"):
            frozen = {"requires_grad": False} if role == "frozen" else {}
            yield Assign(member.code, call("nn.Parameter", zeros, **frozen))
        else:
            yield method(parent.code, "register_buffer", member.path[-1], zeros)
