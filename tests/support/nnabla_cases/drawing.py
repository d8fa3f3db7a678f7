"""Seeded choices, and the table of cases."""

import nnabla as nn
import nnabla.function_bases as B
import numpy as np

CASES = {}


class Draw:
    """Makes the same choices in every call, and the same parameters, which it keeps in a scope."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.count = 0

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def flag(self):
        return self.pick(False, True)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, count, low, high):
        return tuple(self.int(low, high) for _ in range(count))

    def shape(self, least=1, most=4):
        return self.ints(self.int(least, most), 1, 4)

    def axis(self, x):
        return self.int(-x.ndim, x.ndim - 1)

    def axes(self, x):
        return sorted(self.rng.permutation(x.ndim)[: self.int(1, x.ndim)].tolist())

    def given(self, values, trained=True):
        self.count += 1
        values = np.asarray(values, np.float32)
        return nn.parameter.get_parameter_or_create(f"p{self.count}", values.shape, values, trained)

    def x(self, shape=None, low=-2, high=2, trained=True):
        shape = self.shape() if shape is None else shape
        return self.given(self.rng.uniform(low, high, shape), trained)

    def kinked(self, shape=None):
        """Half of the values lie on the ties and kinks of the functions."""
        shape = self.shape() if shape is None else shape
        special = self.rng.choice([0, 0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 6], shape)
        return self.given(
            np.where(self.rng.random(shape) < 0.5, special, self.rng.normal(0, 3, shape))
        )

    def index(self, shape, high, low=0):
        return self.given(self.rng.integers(low, high, shape))

    def mask(self, shape):
        return self.index(shape, 2)

    def partner(self, x):
        """A shape that broadcasts with that of `x`."""
        return tuple(self.pick(size, size, 1) for size in x.shape)

    def maybe(self, x):
        return self.pick(x, x, None)


def case(*names):
    def register(make):
        for name in names:
            CASES[name] = lambda d, name=name: make(d, function_of(name))

    return register


def function_of(name):
    (found,) = [key for key in vars(B) if key.replace("_", "") == name.lower() and key.islower()]
    return getattr(B, found)
