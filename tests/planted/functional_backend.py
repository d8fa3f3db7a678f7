"""A backend that differentiates only functions. Its tensors have no `backward` and no `grad`."""

import torch

from tensorcompat.extend import KERNELS, Autodiff, Backend, load_backend

TORCH = load_backend("torch")


class Sealed:
    def __init__(self, tensor):
        self.tensor, self.shape = tensor, tuple(tensor.shape)


def sealing(name):
    def kernel(*operands, **params):
        opened = [x.tensor if isinstance(x, Sealed) else x for x in operands]
        return Sealed(TORCH.run(KERNELS[name], opened, params))

    return kernel


def on_tensors(function):
    return lambda *tensors: [y.tensor for y in function([*map(Sealed, tensors)])]


class FunctionalAutodiff(Autodiff):
    has_backward = False

    def vjp(self, function, primals, *, once):
        outputs, pullback = torch.func.vjp(on_tensors(function), *(x.tensor for x in primals))
        return [*map(Sealed, outputs)], lambda gs: [*map(Sealed, pullback([g.tensor for g in gs]))]

    def recompute(self, function, tensors):
        return function()


class FunctionalBackend(Backend):
    name = "mine"
    version = "1"
    tensor_types = (Sealed,)
    autodiff = FunctionalAutodiff()

    def __init__(self):
        self.kernels = {name: sealing(name) for name, x in KERNELS.items() if not x.decomposition}

    def dtype_of(self, x):
        return TORCH.dtype_of(x.tensor)

    def from_numpy(self, array, *, like=None, device=None, requires_grad=False):
        return Sealed(torch.from_numpy(array))

    def to_numpy(self, tensors):
        return TORCH.to_numpy([x.tensor for x in tensors])

    def manual_seed(self, seed):
        torch.manual_seed(seed)


backend = FunctionalBackend()
