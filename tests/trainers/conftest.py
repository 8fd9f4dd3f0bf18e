import pytest
import torch


@pytest.fixture(autouse=True, scope="package")
def one_thread():
    """Models this small only lose time to PyTorch's threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
