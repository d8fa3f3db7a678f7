"""The functions that written code defines for itself, where torch has no one call for an op.

Others stand in for a call of torch's that differs from the op, as its quirks record.
"""

from tensorcompat.codegen.helpers import PLAIN_HELPERS

HELPERS = {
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
    "as_tensors": '''
def as_tensors(first, second):
    """A tensor and a number, as tensors of their common dtype."""
    dtype = torch.result_type(first, second)
    device = (first if torch.is_tensor(first) else second).device
    return [torch.as_tensor(x, dtype=dtype, device=device) for x in (first, second)]
''',
    "row_major": '''
def row_major(x):
    """x and its gradient with standard strides. Some CPU kernels are wrong with others."""
    return x.flatten().contiguous().view_as(x) if x.is_cpu else x
''',
    "stable_attention": '''
def stable_attention(query, key, value, attn_mask=None, scale=None, **options):
    """torch's attention. Its fused CPU kernel loses NaNs, and gradients under large scores."""
    if 0 in (key.numel(), value.numel()) and not options.get("enable_gqa"):
        return (query @ key.mT).softmax(-1) @ value  # torch would not broadcast the batch.
    arguments = {"attn_mask": attn_mask, "scale": scale, **options}
    if query.is_cpu and query.numel() and key.numel() and not torch.compiler.is_compiling():
        with torch.no_grad():
            factor = query.shape[-1] ** -0.5 if scale is None else scale
            top = query.norm(dim=-1).max() * key.norm(dim=-1).max() * factor
            if attn_mask is not None and attn_mask.is_floating_point():
                top = top + attn_mask.amax(-1).nan_to_num(torch.inf, neginf=0).abs().max()
        if factor <= 0 or not top < 1000:
            with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
                return F.scaled_dot_product_attention(query, key, value, **arguments)
    return F.scaled_dot_product_attention(query, key, value, **arguments)
''',
    "stable_logsumexp": '''
def stable_logsumexp(x, dim, keepdim=False):
    """torch.logsumexp, whose gradient would not add up to 1 for large values."""
    dim = tuple(range(x.dim())) if dim in (None, (), []) else dim
    if not (x.numel() and x.is_floating_point()):
        return x.logsumexp(dim, keepdim)
    top = x.detach().amax(dim, keepdim=True).nan_to_num(0, 0, 0)
    total = (x - top).logsumexp(dim, keepdim)
    return total + top.view_as(total)
''',
    "stable_norm": '''
def stable_norm(x, ord, dim=None, keepdim=False, dtype=None):
    """torch.linalg.vector_norm, whose high powers would overflow or vanish."""
    if not (ord and x.numel()):
        return torch.linalg.vector_norm(x, ord, dim, keepdim, dtype=dtype)
    x = x.to(dtype or x.dtype)
    scale = torch.linalg.vector_norm(x.detach(), ord * torch.inf, dim, keepdim=True)
    scale = scale.where((scale > 0) & scale.isfinite(), 1)
    norm = torch.linalg.vector_norm(x / scale, ord, dim, keepdim)
    return norm * scale.view_as(norm)
''',
    "stable_prod": '''
def stable_prod(x, dim=None, keepdim=False, dtype=None):
    """torch.prod, whose gradient would divide a product that may have vanished or overflowed."""
    if dim is None:
        total = stable_prod(x.flatten(), 0, dtype=dtype)
        return total.view([1] * x.dim() * keepdim)
    x = x.to(dtype or x.dtype)
    if not (x.requires_grad and x.dim() and x.shape[dim]):
        return x.prod(dim, keepdim, dtype=dtype)
    while (half := x.shape[dim] // 2) > 0:
        first, second, odd = x.split([half, half, x.shape[dim] % 2], dim)
        x = torch.cat([first * second, odd], dim)
    return x.clone() if keepdim else x.squeeze(dim).clone()
''',
    "dilated_max_pool": '''
def dilated_max_pool(pool, x, *args, **options):
    """Where a window holds only padding, torch's backward pass would write outside x."""
    ones = torch.ones(1, *x.shape[-1 if pool is F.max_pool1d else -2 :])
    if pool(ones, *args, **{**options, "return_indices": True})[0].isinf().any():
        raise ValueError(f"a window steps over all of an input of shape {tuple(x.shape)}")
    return pool(x, *args, **options)
''',
    "padded": '''
def padded(x, pad, mode):
    """F.pad, which would take these modes only with one or two axes before the padded ones."""
    count = len(pad) // 2
    if 0 < count <= 3 and 0 < x.dim() - count <= 2 and x.numel():
        return F.pad(x, pad, mode)
    for axis, widths in enumerate(zip(pad[::2], pad[1::2]), 1):
        if any(widths):
            places = torch.arange(x.shape[-axis], dtype=torch.float64, device=x.device)
            x = x.index_select(-axis, F.pad(places[None], widths, mode)[0].long())
    return x.clone()
''',
    "scatter_added": '''
def scatter_added(x, dim, index, src):
    """torch.scatter_add, which would have no gradient for a src that is larger than the index."""
    return x.scatter_add(dim, index, src[tuple(map(slice, index.shape[: src.dim()]))])
''',
    "spaced_integers": '''
def spaced_integers(start, end, steps, device):
    """torch.linspace, which would space integers in floats, so that some are one too low."""
    start, end = (torch.as_tensor(x, dtype=torch.int64, device=device) for x in (start, end))
    counts, gaps = torch.arange(steps, device=device), max(steps - 1, 1)
    carried = counts * ((end - start) % gaps)
    floors = start + counts * ((end - start) // gaps) + carried // gaps
    return floors + ((floors < 0) & (carried % gaps != 0))
''',
    "nearest_resized": '''
def nearest_resized(x, **options):
    """F.interpolate, whose gradient can go to other elements under a fractional scale factor."""
    axes = [torch.arange(n, dtype=torch.float32, device=x.device) for n in x.shape[2:]]
    places = torch.stack(torch.meshgrid(axes, indexing="ij"))
    return x[(..., *F.interpolate(places[None], **options)[0].long())]
''',
    "antialiased": '''
def antialiased(x, **options):
    """F.interpolate, which would give each row of a single column the value of the first."""
    y = F.interpolate(x, **options)
    if y.shape[-1] > 1:
        return y
    turned = {name: n[::-1] if isinstance(n, (tuple, list)) else n for name, n in options.items()}
    return F.interpolate(x.mT, **turned).mT
''',
    "clamp": '''
def clamp(x, min=None, max=None):
    """An element on a bound keeps its gradient, which torch.clamp drops from torch 2.14."""
    if torch.is_tensor(min) and max is not None:
        min = torch.where(min < max, min, min.detach())
    if min is not None:
        x = torch.where((x < min) | (min != min), min, x)
    return x if max is None else torch.where((x > max) | (max != max), max, x)
''',
    "running_statistics": '''
@torch.no_grad()
def running_statistics(x, mean, variance, momentum, unbiased=True):
    """Moves batch norm's statistics towards those of this batch."""
    found = torch.var_mean(x.to(mean.dtype), [0, *range(2, x.dim())], correction=int(unbiased))
    mean = mean.lerp(found[1].view_as(mean), momentum)
    return mean, variance.lerp(found[0].view_as(variance), momentum)
''',
    "sliced": '''
def sliced(x, key):
    """x[key] as in NumPy: a step may be negative, and an integer beside an array counts as one."""
    parts = [
        torch.tensor(part, device=x.device) if isinstance(part, (list, tuple)) and part else part
        for part in key
    ]
    if any(torch.is_tensor(part) and part.dim() for part in parts):
        parts = [[part] if type(part) is int else part for part in parts]
    widths = [
        0 if part is None or part is ... or isinstance(part, bool)
        else part.dim() if torch.is_tensor(part) and part.dtype == torch.bool
        else 1
        for part in parts
    ]
    dim = 0
    for place, part in enumerate(parts):
        if isinstance(part, slice) and (part.step or 1) < 0:
            last = x.shape[dim] - 1
            start, stop, step = part.indices(last + 1)
            x, parts[place] = x.flip(dim), slice(last - start, last - stop, -step)
        dim += x.dim() - sum(widths) if part is ... else widths[place]
    return x[tuple(parts)]
''',
    "interpolate_exactly": '''
def interpolate_exactly(
    x, size=None, scale_factor=None, mode="linear", align_corners=None,
    recompute_scale_factor=None, antialias=False, rounded_step=False,
):
    """F.interpolate, which would find its positions in float32 and miss them on a long axis."""
    if antialias or mode == "bicubic":
        return antialiased(
            x.double(), size=size, scale_factor=scale_factor, mode=mode, antialias=antialias,
            align_corners=align_corners, recompute_scale_factor=recompute_scale_factor,
        ).to(x.dtype)
    asked = scale_factor if size is None else size
    asked = asked if isinstance(asked, (tuple, list)) else [asked] * (x.dim() - 2)
    for dim, value in enumerate(asked, 2):
        old = x.shape[dim]
        new = int(old * value) if size is None else value
        if new == old:
            continue
        step = 1 / value if size is None and not recompute_scale_factor else old / new
        if align_corners:
            step = (old - 1) / (new - 1) if new > 1 else 0.0
        if rounded_step and x.dtype != torch.float64:
            step = torch.tensor(step, dtype=torch.float32)
        offset = 0.0 if align_corners else 0.5
        outputs = torch.arange(new, dtype=torch.float64, device=x.device)
        places = ((outputs + offset) * step - offset).clamp(0, old - 1)
        low = places.long()
        share = (places - low).to(x.dtype).reshape(-1, *[1] * (x.dim() - dim - 1))
        high = (low + 1).clamp(max=old - 1)
        x = x.index_select(dim, low) * (1 - share) + x.index_select(dim, high) * share
    return x
''',
    "stable_topk": '''
def stable_topk(x, k, dim=-1, largest=True):
    """torch.topk, which would leave the order of equal values to chance."""
    order = x.argsort(dim=dim, descending=largest, stable=True)
    indices = order.narrow(dim, 0, k) if x.dim() else order
    return x.gather(dim, indices), indices
''',
    "with_items": '''
def with_items(x, key, value):
    """A copy of x after x[key] = value."""
    x = x.clone()
    x[key] = value.to(x.dtype) if torch.is_tensor(value) else value
    return x
''',
    "with_entries": '''
def with_entries(x, key, value):
    """A copy of x after x[key] = value. The last write to a place stays, and gets the gradient."""
    value = torch.as_tensor(value, dtype=x.dtype, device=x.device)
    if len(key) == 1 and torch.is_tensor(key[0]) and key[0].dtype == torch.bool and not value.dim():
        return torch.where(key[0][(..., *[None] * (x.dim() - key[0].dim()))], value, x)
    places = sliced(torch.arange(x.numel(), device=x.device).view(x.shape), key)
    value = value.reshape(value.shape[max(value.dim() - places.dim(), 0) :]).expand(places.shape)
    writes = torch.arange(1, places.numel() + 1, device=x.device)
    last = writes.new_zeros(x.numel()).scatter_reduce(0, places.flatten(), writes, "amax")
    entries = torch.cat([value.new_zeros(1), value.flatten()])[last].view(x.shape)
    return torch.where(last.view(x.shape) > 0, entries, x)
''',
    "overlap_add": '''
def overlap_add(frames, dim, step, dilation=1, length=None):
    """Adds up windows that lie along dim, with their elements on the last axis."""
    dim %= frames.dim() - 1
    frames = frames.movedim(dim, -2)
    *batch, count, size = frames.shape
    starts = torch.arange(count, device=frames.device) * step
    places = starts[:, None] + torch.arange(size, device=frames.device) * dilation
    if length is None:
        length = (count - 1) * step + max((size - 1) * dilation + 1, 0) if count else 0
    total = frames.new_zeros(*batch, length).index_add(-1, places.flatten(), frames.flatten(-2))
    return total.movedim(-1, dim)
''',
    "recurrent": '''
def recurrent(kernel, x, state, weights, num_layers=1, dropout=0.0, training=False,
              bidirectional=False, batch_first=False):
    """torch.gru or torch.lstm, with weights in the order of their layers' parameters."""
    stacks, is_lstm = num_layers * (1 + bidirectional), kernel is torch.lstm
    is_single, axis = x.dim() == 2, 0 if batch_first else 1
    x = x.unsqueeze(axis) if is_single else x
    if state is not None and is_single:
        state = [part[:, None] for part in state] if is_lstm else state[:, None]
    if state is None:
        size = stacks, x.shape[axis]
        hidden = x.new_zeros(*size, weights[1].shape[1])
        state = (hidden, x.new_zeros(*size, weights[1].shape[0] // 4)) if is_lstm else hidden
    if any(part.shape[1] != x.shape[axis] for part in (state if is_lstm else [state])):
        raise ValueError("the state must have the input's batch size")
    has_bias = len(weights) >= 4 * stacks
    if len(weights) // stacks % 2 and state[0].shape[-1] == state[1].shape[-1]:
        raise ValueError("torch has no LSTM whose projection is as wide as its cell")
    # cuDNN has a backward pass only if it is told that it trains.
    dropout, training = dropout * training, training or torch.is_grad_enabled()
    options = num_layers, dropout, training, bidirectional, batch_first
    y, *state = kernel(x, state, weights, has_bias, *options)
    if is_single:
        y, state = y.squeeze(axis), [part[:, 0] for part in state]
    return y, tuple(state) if is_lstm else state[0]
''',
}
