"""The plug-in for nnabla. Importing this package imports no framework."""

from tensorcompat.extend import Plugin

plugin = Plugin(
    name="nnabla",
    backend="tensorcompat_nnabla.backend:backend",
    frontend="tensorcompat_nnabla.frontend:NnablaFrontend",
    emitter="tensorcompat_nnabla.emitter:NnpEmitter",
    imports=("nnabla",),
    requirements=("nnabla==1.39.0",),
    pythons=("3.10",),
    versions=("1.39", "1.39"),
    helper_packages=("google",),
    native_callbacks=("setup_impl", "forward_impl"),
)
