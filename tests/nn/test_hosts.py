"""What holds for a built model on every backend."""

import functools

import numpy as np
import pytest
import torch

import tensorcompat as tc
from support.nn_helpers import assert_all_close, assert_close, loss_and_gradients, noise, trained
from tensorcompat.extend import load_backend


class Tied(tc.nn.Module):
    """`first.weight * second.weight * again.weight * fixed * x`, where the first three are one."""

    def __init__(self):
        super().__init__()
        self.fixed = tc.nn.Parameter([3.0], requires_grad=False)
        self.count = tc.nn.Buffer([7])
        self.first = self.again = tc.nn.Linear(1, 1, bias=False)
        self.second = tc.nn.Linear(1, 1, bias=False)
        self.first.weight = self.second.weight = tc.nn.Parameter([[2.0]])

    def forward(self, x):
        return tc.mul(self.again(self.second(self.first(x))), self.fixed)


def total(backend, *inputs):
    def loss(net):
        return tc.sum(tc.stack([tc.sum(net(tc.asarray(x, backend))) for x in inputs]))

    return loss


def test_one_seed_gives_the_same_weights_everywhere(backend):
    model = tc.nn.Sequential(tc.nn.Linear(3, 3), tc.nn.Embedding(2, 2), tc.nn.GRU(2, 2))

    def weights(on, seed):
        return tc.nn.state_dict(tc.nn.build(model, on, seed=seed))

    assert_all_close(weights(backend, 5), weights("numpy", 5), 0)
    assert not np.array_equal(weights(backend, 5)["0.bias"], weights(backend, 6)["0.bias"])
    tc.manual_seed(1)
    first, second = weights(backend, None), weights(backend, None)
    tc.manual_seed(1)
    assert_all_close(weights("numpy", None), first, 0)
    assert not np.array_equal(first["0.bias"], second["0.bias"])


def test_shared_parameters_stay_shared_and_frozen_ones_frozen(place):
    net = tc.nn.build(Tied(), place)
    names = ["fixed", "count", "first.weight", "again.weight", "second.weight"]
    assert list(tc.nn.state_dict(net)) == names
    loss, gradients = loss_and_gradients(net, total(place, [1.0]))
    assert loss == 24
    assert_all_close(gradients, {"first.weight": [[36]]})


def test_hosts_share_nothing(backend):
    model = Tied()
    one, other = tc.nn.build(model, backend), tc.nn.build(model, backend)
    before = tc.nn.state_dict(one)
    tc.nn.load_state_dict(one, {name: x + 1 for name, x in before.items()})
    assert_all_close(tc.nn.state_dict(other), before, 0)
    assert_all_close(tc.nn.state_dict(tc.nn.build(model, backend)), before, 0)


def test_names_may_hold_dots_and_those_of_native_methods(backend):
    names = ["blocks.0.weight", "blocks.0.type", "blocks.train.weight", "blocks.steps"]

    class Ported(tc.nn.Module):
        def __init__(self):
            tied = tc.nn.Parameter([2.0])
            states = [tied, tc.nn.Parameter([3.0], requires_grad=False), tied, tc.nn.Buffer([5.0])]
            for name, state in zip(names, states, strict=True):
                setattr(self, name, state)

        def forward(self, x):
            for name in names:
                x = tc.mul(x, getattr(self, name))
            return x

    net = tc.nn.build(Ported(), backend).eval()
    assert sorted(tc.nn.state_dict(net)) == sorted(names)
    loss, gradients = loss_and_gradients(net, total(backend, [1.0]))
    assert loss == 60
    assert_all_close(gradients, {"blocks.0.weight": [60]})


def test_containers_index_slice_and_take_names(backend):
    class Picks(tc.nn.Module):
        def __init__(self):
            self.steps = tc.nn.Sequential({"a": tc.neg, "b": Tied(), "c": tc.square})
            self.others = tc.nn.ModuleList([tc.neg]).append(Tied())

        def forward(self, x):
            every = [layer(x) for layer in self.others]
            return tc.cat([self.steps(x), self.steps[:2](x), self.others[-1](x), *every])

    net = tc.nn.build(Picks(), backend)
    assert list(trained(net)) == ["steps.b.first.weight", "others.1.first.weight"]
    assert_close(net(tc.ones(1, backend=backend)), [576, -24, 24, -1, 24])


def test_a_description_cannot_be_run_or_changed_by_forward():
    class Hidden(tc.nn.Module):
        def __init__(self):
            self.layers, self.gain = [tc.nn.Dropout()], tc.nn.Parameter([1.0])

        def forward(self, x, replace):
            if replace:
                self.gain = x
            return self.layers[0](x)

    net = tc.nn.build(Hidden(), "numpy")
    with pytest.raises(tc.ArgumentError, match="Dropout is only a description"):
        net(tc.ones(1), False)
    with pytest.raises(tc.ArgumentError, match=r"cannot add or replace .* got Hidden\.gain"):
        net(tc.ones(1), True)
    looped = Hidden()
    looped.inner = tc.nn.Sequential(looped)
    with pytest.raises(tc.ArgumentError, match="must not contain itself"):
        tc.nn.build(looped, "numpy")


@pytest.mark.parametrize("source", ["numpy", "torch", "oneflow", "nnabla"])
def test_weights_load_from_any_backend_into_the_same_tensors(backend, source):
    net = tc.nn.build(tc.nn.BatchNorm1d(2), backend)
    held = trained(net)["weight"]
    new = {name: np.asarray(x + 3) for name, x in tc.nn.state_dict(net).items()}
    new = {name: x.astype("float32" if x.ndim else "int32") for name, x in new.items()}
    tc.nn.load_state_dict(net, {name: tc.asarray(x, source) for name, x in new.items()})
    loaded = tc.nn.state_dict(net)
    assert_all_close(loaded, new, 0)
    assert loaded["num_batches_tracked"].dtype == np.int64
    assert_close(held, [4, 4])


def test_a_bad_state_dict_gets_one_error_and_changes_nothing(backend):
    net = tc.nn.build(tc.nn.Sequential(Tied(), tc.nn.Linear(1, 2)), backend)
    before = tc.nn.state_dict(net)
    weights = {name: x + 1 for name, x in before.items()}
    del weights["0.fixed"]
    weights |= {"extra": [1.0], "1.weight": [1.0], "0.count": "seven", "0.second.weight": [[9.0]]}
    with pytest.raises(tc.ArgumentError) as caught:
        tc.nn.load_state_dict(net, weights)
    for problem in (
        "load_state_dict: ",
        "'0.fixed' is missing",
        "'extra' is unexpected",
        "'0.count' cannot be read",
        "'1.weight' must have shape (2, 1); got (1,)",
        "'0.second.weight' is tied to '0.first.weight', but their values differ",
    ):
        assert problem in str(caught.value)
    assert_all_close(tc.nn.state_dict(net), before, 0)


class Normalised(tc.nn.Module):
    """One batch norm, used twice in a row."""

    def __init__(self, region, **options):
        self.region = region
        self.gain = tc.nn.Parameter([1.5, 0.5])
        self.norm = tc.nn.BatchNorm1d(2, **options)

    def twice(self, x):
        return tc.sin(self.norm(tc.exp(self.norm(x))))

    def forward(self, x):
        return self.region(self.twice, tc.mul(x, self.gain))


REGIONS = {
    "plain": lambda fn, x: fn(x),
    "recompute": tc.recompute,
    "nested": lambda fn, x: tc.recompute(lambda y: tc.recompute(fn, y), x),
}


@pytest.mark.parametrize("options", [{}, {"momentum": None, "affine": False}], ids=str)
@pytest.mark.parametrize("region", REGIONS)
def test_statistics_move_once_for_each_use(place, region, options):
    net = tc.nn.build(Normalised(REGIONS[region], **options), place)
    native, gain = torch.nn.BatchNorm1d(2, **options), torch.tensor([1.5, 0.5])
    for seed in range(2):
        x = noise(6, 2, seed=seed)
        loss, _ = loss_and_gradients(net, total(place, x))
        assert_close(loss, native(native(torch.tensor(x) * gain).exp()).sin().sum())
    assert_all_close(tc.nn.state_dict(net.norm), native.state_dict())
    assert tc.nn.state_dict(net)["norm.num_batches_tracked"] == 4


def test_statistics_move_once_inside_tc_grad(array):
    net = tc.nn.build(Normalised(tc.recompute), array.backend)
    tc.to_numpy(tc.grad(lambda x: tc.sum(net(x)))(array(noise(6, 2))))
    assert tc.nn.state_dict(net)["norm.num_batches_tracked"] == 2


@pytest.mark.parametrize("shape", [(3, 1), (1, 1, 3)])
def test_statistics_far_from_zero_and_of_an_empty_batch(array, shape):
    net = tc.nn.build(tc.nn.BatchNorm1d(1, momentum=1.0), array.backend)
    tc.to_numpy(net(array(np.float32([10000, 10001, 10002]).reshape(shape))))
    tc.to_numpy(net(array(np.zeros((0, 1), "float32"))))
    state = tc.nn.state_dict(net)
    assert_close(state["running_mean"], [10001], 1e-6)
    assert_close(state["running_var"], [1])


def test_each_layer_has_its_own_mode(backend):
    net = tc.nn.build(Normalised(REGIONS["plain"]), backend)
    net.norm.eval()
    tc.to_numpy(net(tc.asarray(noise(6, 2), backend)))
    assert net.training and tc.nn.state_dict(net)["norm.num_batches_tracked"] == 0


class Doubling(tc.nn.Module):
    """Reads its buffer both before and after it assigns to it."""

    def __init__(self, region):
        self.region = region
        self.gain, self.level = tc.nn.Parameter([1.0]), tc.nn.Buffer([1.0])

    def body(self, x):
        x = tc.mul(self.level, x)
        self.level = tc.mul(self.level, 2)
        return tc.mul(self.level, x)

    def forward(self, x):
        return self.region(self.body, tc.mul(x, self.gain))


@pytest.mark.parametrize("outer", ["plain", "recompute"])
@pytest.mark.parametrize("inner", ["plain", "recompute"])
def test_forward_may_assign_to_a_buffer(place, inner, outer):
    net, call = tc.nn.build(Doubling(REGIONS[inner]), place), REGIONS[outer]
    x = tc.asarray([1.0], place)
    loss, gradients = loss_and_gradients(net, lambda net: tc.sum(call(net, net(x))))
    assert loss == 1 * 2 * 2 * 4
    assert_all_close(gradients, {"gain": [32]})
    assert_close(tc.nn.state_dict(net)["level"], [4])


def test_a_region_replays_in_the_mode_that_it_ran_in(place):
    def gradients(later_mode):
        net = tc.nn.build(Normalised(REGIONS["plain"]), place)
        x = tc.asarray(noise(6, 2), place)
        out, pullback = tc.vjp(lambda x: tc.recompute(net, x), x)
        net.train(later_mode)
        return pullback(tc.ones_like(out))[0]

    assert_close(gradients(False), gradients(True), 0)


def test_a_hook_sees_the_whole_gradient_and_may_replace_it(place):
    net, seen = tc.nn.build(Tied(), place), []

    def gradient():
        return loss_and_gradients(net, total(place, [1.0], [2.0]))[1]["first.weight"].item()

    negating = tc.nn.grad_hook(net, "second.weight", tc.neg)
    watching = tc.nn.grad_hook(net, "first.weight", lambda g: seen.append(tc.to_numpy(g).item()))
    assert (gradient(), seen) == (-108, [-108])
    negating.remove()
    assert (gradient(), seen) == (108, [-108, 108])
    watching.remove()
    watching.remove()
    assert (gradient(), seen) == (108, [-108, 108])
    tc.nn.grad_hook(net, "first.weight", tc.ones_like)
    tc.nn.load_state_dict(net, {name: x * 0 + 1 for name, x in tc.nn.state_dict(net).items()})
    loss, gradients = loss_and_gradients(net, total(place, [1.0]))
    assert (loss, gradients["first.weight"].item()) == (1, 1)


def test_a_hook_sees_the_sum_over_regions_that_each_call_the_host(place):
    net, seen = tc.nn.build(Tied(), place), []
    tc.nn.grad_hook(net, "first.weight", lambda g: seen.append(tc.to_numpy(g).item()))

    def loss(net):
        x = net(tc.asarray([1.0], place))
        return tc.sum(tc.recompute(net, x) + tc.recompute(lambda x: tc.recompute(net, x), x))

    assert seen == [loss_and_gradients(net, loss)[1]["first.weight"].item()] == [3456]


def test_a_hook_sees_the_sum_if_its_first_use_is_in_a_region():
    net, seen = tc.nn.build(Tied(), "numpy"), []
    tc.nn.grad_hook(net, "first.weight", lambda g: seen.append(g.item()))

    def loss(own, x):
        call = functools.partial(net, parameters=own)
        return tc.sum(tc.recompute(call, x) + tc.recompute(call, x) + call(x))

    tc.grad(lambda both: loss(*both))((net.get_parameters(), tc.ones(1)))
    assert seen == [3 * 36]


def test_a_hook_sees_each_pass_and_not_what_has_accumulated(framework):
    net, seen = tc.nn.build(Tied(), framework), []
    weight, constant = trained(net)["first.weight"], tc.asarray([[5.0]], framework)

    def hook(gradient):
        seen.append(tc.to_numpy(gradient).item())
        return constant

    tc.nn.grad_hook(net, "first.weight", hook)
    for _ in range(2):
        (gradient,) = load_backend(framework).autodiff.backward(
            total(framework, [1.0])(net), [weight]
        )
    assert seen == [36, 36]
    assert_close(gradient, [[10]])
    assert_close(constant, [[5]])


def test_a_hook_on_a_tensor_inside_forward(place):
    class Reversing(Tied):
        def forward(self, x):
            return tc.grad_hook(super().forward(x), tc.neg)[0]

    _, gradients = loss_and_gradients(tc.nn.build(Reversing(), place), total(place, [1.0]))
    assert_all_close(gradients, {"first.weight": [[-36]]})


def test_bad_hooks_are_refused(place):
    net = tc.nn.build(Tied(), place)
    for name in ("fixed", "count", "absent"):
        with pytest.raises(tc.ArgumentError, match=f"parameter that is trained; got '{name}'"):
            tc.nn.grad_hook(net, name, tc.neg)
    tc.nn.grad_hook(net, "first.weight", tc.sum)
    with pytest.raises(tc.ArgumentError, match=r"of 'first\.weight' must have shape \(1, 1\)"):
        loss_and_gradients(net, total(place, [1.0]))


@pytest.mark.parametrize("name", ["numpy", "nnabla"])
def test_substitutes_stand_in_for_one_call(name):
    net, x = tc.nn.build(Tied(), name), tc.asarray([1.0], name)
    weight = tc.asarray([[1.0]], name)
    assert_close(net(x, parameters={"second.weight": weight}), [3])
    assert_close(net(x), [24])
    gradient = tc.grad(lambda w: net(x, parameters={"first.weight": w}))(weight)
    assert_close(gradient, [[9]])
    with pytest.raises(tc.ArgumentError, match="the model's names; got 'weight'"):
        net(x, parameters={"weight": weight})
    with pytest.raises(tc.ArgumentError, match=r"must have shape \(1, 1\); got \(1,\)"):
        net(x, parameters={"first.weight": x})


def test_a_buffer_of_integers_counts_and_takes_no_floats(array):
    class Total(tc.nn.Module):
        def __init__(self):
            self.total = tc.nn.Buffer(0)

        def forward(self, x):
            self.total = tc.add(self.total, x)
            return self.total

    net = tc.nn.build(Total(), array.backend)
    assert [tc.to_numpy(net(array(2))) for _ in range(2)] == [2, 4]
    with pytest.raises(tc.ArgumentError, match="must fit its dtype int64; got float32"):
        net(array(0.5))
