import pytest

from tests.compatibility.releases import (
    FIRST_RELEASE,
    SECOND_RELEASE,
    build_next_release,
    check_out,
)


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return check_out(FIRST_RELEASE, tmp_path_factory.mktemp("first-release"))


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    return check_out(SECOND_RELEASE, tmp_path_factory.mktemp("second-release"))


@pytest.fixture(scope="session")
def next_release(tmp_path_factory):
    """Has the job option `uppercase` and the output format `lrc`."""
    return build_next_release(tmp_path_factory.mktemp("next-release"))
