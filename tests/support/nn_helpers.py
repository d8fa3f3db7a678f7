"""What the tests of layers share."""

import numpy as np
from numpy.testing import assert_allclose

import tensorcompat as tc
from tensorcompat.extend import load_backend


def noise(*shape, seed=0):
    return np.asarray(np.random.default_rng((seed, *shape)).standard_normal(shape, "float32"))


def assert_close(found, expected, tolerance=1e-4, name=""):
    expected = tc.to_numpy(expected) if hasattr(expected, "shape") else np.asarray(expected)
    found = tc.to_numpy(found)
    assert found.shape == expected.shape, name
    scale = max(np.abs(expected).max(initial=0), 0.1)
    assert_allclose(found, expected, rtol=0, atol=tolerance * scale, err_msg=name)


def assert_all_close(found, expected, tolerance=1e-4):
    assert list(found) == list(expected)
    for name in expected:
        assert_close(found[name], expected[name], tolerance, name)


def trained(net):
    if hasattr(net, "get_parameters"):
        return net.get_parameters()
    return {name: x for name, x in net.named_parameters() if x.requires_grad}


def loss_and_gradients(net, loss_of):
    """One pass of `loss_of(net)`, by the framework's own backward wherever there is one."""
    own = trained(net)
    backend = tc.backend_of(next(iter(own.values())))
    if backend == "numpy":

        def of_parameters(parameters):
            return loss_of(lambda *args, **kwargs: net(*args, parameters=parameters, **kwargs))

        loss, pullback = tc.vjp(of_parameters, own)
        return loss, pullback(tc.ones_like(loss))[0]
    for x in own.values():
        if backend == "nnabla":
            x.grad.zero()
        else:
            x.grad = None
    loss = loss_of(net)
    gradients = load_backend(backend).autodiff.backward(loss, list(own.values()))
    value = np.array(loss.d) if backend == "nnabla" else tc.to_numpy(loss)
    return value, tc.to_numpy(dict(zip(own, gradients, strict=True)))
