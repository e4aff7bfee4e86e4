import pytensor
import pytest


@pytest.fixture
def uncompiled_graphs():
    """Run PyTensor graphs in Python, since compiling one takes far longer than its test."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield
