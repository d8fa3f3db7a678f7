"""The plug-in for OneFlow. Importing this package imports no framework."""

from tensorcompat.extend import Plugin

plugin = Plugin(
    name="oneflow",
    backend="tensorcompat_oneflow.backend:backend",
    frontend="tensorcompat_oneflow.frontend:OneFlowFrontend",
    imports=("oneflow",),
    requirements=(
        "oneflow==0.9.0",
        "nvidia-cudnn-cu11==8.5.0.96",
        "nvidia-cublas-cu11==11.10.3.66",
        "numpy<2",
    ),
    pythons=("3.10",),
    versions=("0.9", "0.9"),
    # A child process that inherited them would join the wrong job.
    sets_variables=("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
    # A worker waits for each result, so a thread for the kernels would only add hand-overs.
    worker_variables={"ONEFLOW_VM_COMPUTE_ON_WORKER_THREAD": "0"},
    helper_packages=("google",),
)
