import pytest

from tests.support.datasets import Dataset


@pytest.fixture
def data(service):
    return Dataset(service)
