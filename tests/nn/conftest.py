import pytest

from tensorcompat.extend import load_backend


@pytest.fixture(params=["numpy", "torch", "oneflow", "nnabla", "nnabla-auto_forward"])
def place(request):
    """A backend's name, in each of the modes that can train."""
    name, _, mode = request.param.partition("-")
    with load_backend(name).mode(mode or load_backend(name).modes[0]):
        yield name
