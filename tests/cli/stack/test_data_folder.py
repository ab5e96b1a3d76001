import socket
from contextlib import ExitStack

import pytest

from omnispool.errors import SetupError
from omnispool_cli.stack.folder import DataFolder
from tests.support.cluster import start_cluster
from tests.support.media import SAMPLE

pytestmark = pytest.mark.lengthy


@pytest.mark.slow
def test_a_stack_keeps_its_data_and_key_even_if_its_ports_are_taken(tmp_path):
    folder = tmp_path / "a stack"
    with start_cluster(folder) as first:
        job, ports = first.client.submit(SAMPLE), first.folder.load().ports
        with pytest.raises(SetupError, match="already running"), DataFolder(folder).locked():
            pass
        for component in reversed(first.components):
            component.ask_to_stop()
            component.wait_or_kill()
    assert (folder / "stack.json").stat().st_mode & 0o077 == 0
    with ExitStack() as stack:
        for port in ports.values():
            stack.enter_context(socket.create_server(("127.0.0.1", port)))
        second = stack.enter_context(start_cluster(folder))
        assert second.key == first.key
        assert second.client.get(job.id) == job
        assert second.read(job.inputs[0].uri) == SAMPLE.read_bytes()
