import os
import warnings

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
