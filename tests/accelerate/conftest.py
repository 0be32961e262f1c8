import pytest
import torch

from engine.accelerate.vector.maps import IS_SUPPORTED


@pytest.fixture
def vector_kernels():
    if not IS_SUPPORTED:
        pytest.skip("the vector kernels need AVX-512 BF16")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
