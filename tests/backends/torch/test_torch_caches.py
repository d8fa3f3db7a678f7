"""What a torch source has computed from its weights earlier follows the port's weights."""

import functools
import random

import numpy as np
import pytest
import torch
from torch import nn

import tensorcompat as tc
from support.torch_sources import assert_close

X = torch.randn(2, 3)


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.bias, self.mask = nn.Parameter(torch.ones(3)), torch.ones(3)
        self.register_buffer("scale", torch.tensor(2.0))
        self.value, self.table, self.is_ready = None, {}, False

    @torch.no_grad()
    def product(self):
        return self.bias * self.scale

    def forward(self, x):
        return x + (self.bias * self.scale if self.training else self.cached()) * self.mask


class InAttribute(Base):
    def cached(self):
        if self.value is None:
            self.value = self.product()
        return self.value


class InDict(Base):
    def cached(self):
        return self.table.setdefault("cpu", self.bias * self.scale)


class InProperty(Base):
    made = functools.cached_property(Base.product)

    def cached(self):
        return self.made


class InClosure(Base):
    def __init__(self):
        super().__init__()
        value = None

        def cached():
            nonlocal value
            value = self.product() if value is None else value
            return value

        self.cached = cached


class InLruCache(Base):
    cached = functools.lru_cache(8)(Base.product)


class InCacheOfItsOwn(Base):
    def __init__(self):
        super().__init__()
        self.cached = functools.cache(self.product)


class InBuffer(InAttribute):
    def __init__(self):
        super().__init__()
        del self.value
        self.register_buffer("value", None, persistent=False)


class BehindFlag(Base):
    def train(self, mode=True):
        self.is_ready = False
        return super().train(mode)

    def cached(self):
        if not self.is_ready:
            self.value, self.is_ready = self.product(), True
        return self.value


class ByVersion(Base):
    def cached(self):
        if self.table.get("version") != self.bias._version:
            self.value, self.table["version"] = self.product(), self.bias._version
        return self.value


class ByTrain(Base):
    def train(self, mode=True):
        self.value = None if mode else self.product()
        return super().train(mode)

    def cached(self):
        return self.value


KINDS = [InAttribute, InDict, InProperty, InClosure, InLruCache, InCacheOfItsOwn, InBuffer]
KINDS += [BehindFlag, ByVersion, ByTrain]


@pytest.mark.parametrize("state", ["filled", "empty", "training"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_cached_value_follows_the_ports_weights(kind, state):
    source = kind().train(state == "training")
    if state == "filled":
        source(X)
    net = tc.port(source, (X,), to="torch").eval()
    net.load_state_dict({"bias": torch.full((3,), 5.0), "scale": torch.tensor(3.0)})
    assert_close(net(X), X + 15)
    # The source's own cache is as it was.
    source.scale.data.fill_(4)
    is_kept = state == "filled" or (kind, state) == (ByTrain, "empty")
    assert_close((source.eval() if source.training else source)(X), X + (2 if is_kept else 4))


@pytest.mark.parametrize("kind", [InAttribute, InLruCache, BehindFlag, ByTrain])
def test_a_value_from_other_weights_is_refused(kind):
    source = kind().eval()
    source(X)
    source.scale.fill_(4)
    with pytest.raises(tc.PortError, match="from other weights"):
        tc.capture(source, (X,))


def test_a_value_that_loading_computes_is_refused():
    source = InAttribute().eval()
    source.value, source.cached = source.product(), lambda: source.value
    source.register_load_state_dict_post_hook(lambda m, _: setattr(m, "value", m.product()))
    with pytest.raises(tc.PortError, match="while they are loaded"):
        tc.capture(source, (X,))


@pytest.mark.parametrize("kind", [InAttribute, InClosure, InLruCache])
def test_a_cache_that_training_would_leave_stale_costs_that_mode(kind):
    source = type("Always", (kind,), {"forward": lambda self, x: x + self.cached()})().eval()
    with pytest.warns(UserWarning, match="no train mode.*earlier calls"):
        tc.capture(source, (X,))


def test_a_lazy_mapping_that_the_source_can_reach_is_not_loaded():
    class Lazy(dict):
        def values(self):
            raise AssertionError("it was loaded")

        keys = items = __iter__ = values

    layer, registry = nn.Linear(3, 3), Lazy()
    net = tc.port(lambda x: layer(x) if registry is not None else x, (X,), to="torch")
    assert_close(net(X), layer(X))


def test_a_draw_that_is_cached_stays_that_draw():
    noise = functools.cache(lambda: torch.randn(3))
    with pytest.raises(tc.PortError, match="earlier calls, through noise"):
        tc.capture(lambda x: x + noise(), (X,))
    drawn = noise()
    assert_close(tc.port(lambda x: x + noise(), (X,), to="torch")(X), X + drawn)


@pytest.mark.parametrize("generator", [random.Random(0), np.random.default_rng(0)])
def test_a_rare_branch_on_a_draw_of_the_sources_own_is_refused(generator):
    with pytest.raises(tc.PortError, match="draw"):
        tc.capture(lambda x: x * 2 if generator.random() < 1e-9 else x, (X,))


def test_a_count_of_the_calls_is_refused_only_if_it_is_read():
    def counting(limit):
        calls = 0

        def source(x):
            nonlocal calls
            calls += 1
            return x * 2 if limit and calls > limit else x + 1

        return source

    with pytest.raises(tc.PortError, match="earlier calls, through calls"):
        tc.capture(counting(10**6), (X,))
    assert_close(tc.port(counting(None), (X,), to="torch")(X), X + 1)
