"""The functions that written code defines for itself, where torch has no one call for an op."""

HELPERS = {
    "PReLU": '''
class PReLU(nn.PReLU):
    """As in nnabla, the gradient at 0 is 1."""

    def forward(self, x):
        return torch.where(x == 0, x, super().forward(x))
''',
    "check_shape": '''
def check_shape(x, name, *shape):
    """The code was verified for these sizes only. None stands for any."""
    fits = x.dim() == len(shape) and all(n in (None, m) for n, m in zip(shape, x.shape))
    if not fits:
        raise ValueError(f"{name} must have shape {shape}; got {tuple(x.shape)}")
''',
    "running_statistics": '''
@torch.no_grad()
def running_statistics(x, mean, variance, momentum, unbiased=True):
    """Moves batch norm's statistics towards those of this batch."""
    found = torch.var_mean(x, [0, *range(2, x.dim())], correction=int(unbiased))
    mean = mean.lerp(found[1].view_as(mean), momentum)
    return mean, variance.lerp(found[0].view_as(variance), momentum)
''',
    "sliced": '''
def sliced(x, key):
    """x[key], where a slice may have a negative step."""
    parts = list(key) if isinstance(key, tuple) else [key]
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
    if antialias:
        options = mode, align_corners, recompute_scale_factor, antialias
        return torch.nn.functional.interpolate(x.double(), size, scale_factor, *options).to(x.dtype)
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
    has_bias = len(weights) >= 4 * stacks
    options = num_layers, dropout, training, bidirectional, batch_first
    y, *state = kernel(x, state, weights, has_bias, *options)
    if is_single:
        y, state = y.squeeze(axis), [part[:, 0] for part in state]
    return y, tuple(state) if is_lstm else state[0]
''',
}
