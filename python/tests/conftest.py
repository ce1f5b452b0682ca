import os
import warnings
from importlib.util import find_spec

import pytest

import tiepoint


def devices_under_test():
    """The CPU, and each GPU named in TIEPOINT_TEST_DEVICES; by default the first wgpu adapter."""
    names = os.environ.get("TIEPOINT_TEST_DEVICES", "wgpu")
    if names == "wgpu" and "CI" not in os.environ and not any(d.device == "wgpu:0" for d in tiepoint.devices()):
        warnings.warn("no Vulkan adapter, so GPU code is NOT tested; install mesa-vulkan-drivers", stacklevel=1)
        return ["cpu"]
    return ["cpu", *names.split(",")]


@pytest.fixture(params=devices_under_test())
def device(request):
    return request.param


@pytest.fixture
def cuda_libraries():
    """Skips a test of CUDA arrays unless a CUDA device is under test. If one is, the test must not be left out."""
    if "cuda" not in os.environ.get("TIEPOINT_TEST_DEVICES", ""):
        pytest.skip("CUDA arrays are tested only by `cargo xtask test --gpu`, on an NVIDIA GPU")
    missing = [name for name in ("torch", "cupy") if find_spec(name) is None]
    if missing:
        pytest.fail(f"CUDA arrays were NOT tested; install {' and '.join(missing)} into target/venv", pytrace=False)
