import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat.core.quirks import quirks_of
from tensorcompat.extend import load_backend
from tensorcompat.workers.client import Worker, WorkerLostError

# The environments of the oldest and the newest torch have no other framework.
FRAMEWORKS = [name for name in ("torch", "oneflow", "nnabla") if name in tc.available_backends()]
VERSIONS = {name: load_backend(name).version.partition("+")[0] for name in FRAMEWORKS}
# These mean that the reproducer itself is broken.
MISTAKES = ("NameError", "SyntaxError", "IndentationError")


@pytest.fixture(scope="module")
def workers():
    workers = {name: Worker(name, timeout=30) for name in FRAMEWORKS}
    yield workers
    for worker in workers.values():
        worker.stop()


def outcome(worker, script):
    worker.send("support.quirk_probe:evaluate", script=script)
    try:
        return worker.receive()
    except WorkerLostError as error:
        return {"lost": str(error)}


def is_right(found, right):
    if isinstance(right, str):
        return found.get("error") == right
    return (
        "value" in found
        and found["value"].shape == np.shape(right)
        and np.allclose(found["value"], right, rtol=1e-4, atol=0, equal_nan=True)
    )


@pytest.mark.parametrize(
    ("name", "quirk"),
    [
        pytest.param(name, quirk, id=f"{name}-{quirk.ops[0]}-{quirk.when.replace(' ', '_')}")
        for name in FRAMEWORKS
        for quirk in quirks_of(name)
    ],
)
def test_the_framework_is_still_wrong_and_tensorcompat_is_right(workers, name, quirk):
    assert set(quirk.ops) <= {*tc.__all__}
    assert "tc." not in quirk.native
    portable = outcome(workers[name], quirk.portable)
    assert is_right(portable, quirk.right), portable

    native = outcome(workers[name], quirk.native)
    assert native.get("error") not in MISTAKES, native
    if VERSIONS[name] not in quirk.versions:
        assert any(VERSIONS[name] in other.versions for other in quirks_of(name)), "a new version"
    elif quirk.right == "ArgumentError":
        assert "error" not in native, "the framework now refuses this call itself"
    else:
        assert not is_right(native, quirk.right), "the framework now gets this right"
