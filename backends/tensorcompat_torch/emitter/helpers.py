"""The functions and layers that written code defines for itself. A file gets those that it uses."""

from tensorcompat.codegen.helpers import PLAIN_HELPERS
from tensorcompat_torch.emitter.op_table import FAMILIES

HELPERS: dict[str, str] = {
    **PLAIN_HELPERS,
    "PReLU": '''
class PReLU(nn.PReLU):
    """As in nnabla, the gradient at 0 is 1."""

    def forward(self, x):
        return torch.where(x == 0, x, super().forward(x))
''',
    "GRU": '''
class GRU(nn.GRU):
    """As in nnabla, the reset and update gates have one bias: their part of bias_hh stays 0."""

    def forward(self, x, state=None):
        weights, size = [], 2 * self.hidden_size
        for *others, bias in self.all_weights:
            weights += [*others, torch.cat([bias[:size].detach(), bias[size:]])]
        options = self.dropout, self.training, self.bidirectional, self.batch_first
        return recurrent(torch.gru, x, state, weights, self.num_layers, *options)
''',
    "checked_input": '''
def checked_input(x, name, dtype, shape, sizes):
    """The code was verified for such tensors only. A named size is any from 1, the same in all."""
    if not torch.is_tensor(x):
        raise ValueError(f"{name} must be a tensor; got {type(x).__name__}")
    fits = x.dim() == len(shape) and all(
        0 < n == sizes.setdefault(wanted, n) if isinstance(wanted, str) else n == wanted
        for wanted, n in zip(shape, x.shape)
    )
    if not fits:
        wanted = tuple(sizes.get(size, size) for size in shape)
        raise ValueError(f"{name} must have shape {wanted}; got {tuple(x.shape)}")
    if x.dtype == dtype or (x.is_floating_point() and dtype.is_floating_point):
        return x
    if x.is_floating_point() or x.is_complex() or dtype == torch.bool:
        raise ValueError(f"{name} must have dtype {dtype}; got {x.dtype}")
    if dtype == torch.int32 and (x.to(dtype).long() != x).any():
        raise ValueError(f"{name} must fit in {dtype}")
    return x.to(dtype)
''',
    "require_one_mode": '''
def require_one_mode(model):
    """A layer follows its own mode, but the steps between layers follow the whole model's."""
    for name, module in model.named_modules():
        if type(module) in (nn.Module, nn.ModuleDict) and module.training != model.training:
            raise NotImplementedError(f"{name} can have no mode of its own; its layers can")
''',
    "row_major": '''
def row_major(x):
    """x and its gradient with standard strides. Some CPU kernels are wrong with others."""
    return x.flatten().contiguous().view_as(x) if x.is_cpu else x
''',
    **{name: source for family in FAMILIES for name, source in family.HELPERS.items()},
}
