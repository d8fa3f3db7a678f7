import gc
import os

# Tests run side by side on small tensors, where thread pools only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("ONEFLOW_VM_COMPUTE_ON_WORKER_THREAD", "0")

import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat.extend import load_backend

PLACES = {
    "numpy": ("numpy", "eager"),
    "torch": ("torch", "eager"),
    "oneflow": ("oneflow", "eager"),
    "nnabla": ("nnabla", "static"),
    "nnabla-auto_forward": ("nnabla", "auto_forward"),
    "nnabla-ndarray": ("nnabla", "ndarray"),
}


def pytest_collection_finish():
    """The frameworks hold millions of objects, which each full collection would visit again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


def seed_everything():
    """So that no test's draws depend on which others ran in its process before."""
    np.random.seed(0)
    tc.manual_seed(0)


seeded_module = pytest.fixture(seed_everything, autouse=True, scope="module", name="seeded_module")
seeded = pytest.fixture(seed_everything, autouse=True, name="seeded")


@pytest.fixture(params=["numpy", "torch", "oneflow", "nnabla"])
def backend(request):
    return load_backend(request.param).name


@pytest.fixture(params=["torch", "oneflow", "nnabla"])
def framework(request):
    """A backend with an autograd of its own."""
    return load_backend(request.param).name


@pytest.fixture(params=PLACES)
def array(request):
    """Makes tensors, on each backend and in each of its modes."""
    name, mode = PLACES[request.param]
    with load_backend(name).mode(mode) as like:

        def make(data, **options):
            return tc.asarray(data, name, like=like, **options)

        make.backend = name
        yield make
