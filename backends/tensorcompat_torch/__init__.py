"""The plug-in for PyTorch. Importing this package imports no framework."""

from tensorcompat.extend import Plugin

plugin = Plugin(
    name="torch",
    backend="tensorcompat_torch.backend:backend",
    frontend="tensorcompat_torch.frontend:TorchFrontend",
    emitter="tensorcompat_torch.emitter.writer:TorchEmitter",
    imports=("torch",),
    requirements=("torch>=2.8", "safetensors>=0.5"),
    versions=("2.8", "2.14"),
    # A port rests on the framework's gradients at kinks, and kinks.py measures them.
    tries_newer=True,
    helper_packages=("sympy", "mpmath", "typing_extensions"),
    native_callbacks=("__torch_dispatch__",),
)
