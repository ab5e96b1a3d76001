import pytest

from tests.compatibility.releases import build_next_release, check_out_first_release


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return check_out_first_release(tmp_path_factory.mktemp("first-release"))


@pytest.fixture(scope="session")
def next_release(tmp_path_factory):
    """Has the job option `uppercase` and the output format `lrc`."""
    return build_next_release(tmp_path_factory.mktemp("next-release"))
