"""`omnispool up` when the kernel kills a worker that is starting. No model gets loaded."""

import subprocess

import psutil
import psycopg
import pytest

from omnispool import Client
from omnispool_cli.stack.folder import DataFolder
from omnispool_cli.stack.service_components import OMNISPOOL
from tests.support.cluster import eventually
from tests.system.test_local_stack import environment_without_a_stack


@pytest.mark.engine
@pytest.mark.lengthy
def test_up_names_the_cause_and_goes_on_until_no_worker_is_left(tmp_path):
    folder, said = DataFolder(tmp_path / "stack"), tmp_path / "stderr"
    command = [*OMNISPOOL, "up", f"--data-dir={folder.path}"]
    command += ["--model=whisper-tiny", "--model=whisper-base"]

    def worker_of(model):
        with psycopg.connect(folder.environment()["OMNISPOOL_DATABASE_URL"]) as connection:
            query = "SELECT details FROM workers WHERE model = %s"
            return next((row[0] for row in connection.execute(query, [model])), None)

    with said.open("w") as stderr:
        up = subprocess.Popen(command, stderr=stderr, env=environment_without_a_stack())
    try:
        eventually(lambda: "takes jobs now" in said.read_text(), 180)
        psutil.Process(eventually(lambda: worker_of("whisper-tiny"), 120)["pid"]).kill()
        second = psutil.Process(eventually(lambda: worker_of("whisper-base"), 180)["pid"])
        second.suspend()
        assert "Going on without Worker 1 (whisper-tiny)" in said.read_text()
        assert "killed by SIGKILL" in worker_of("whisper-tiny")["error"]
        variables = folder.environment()
        with Client(variables["OMNISPOOL_URL"], variables["OMNISPOOL_API_KEY"]) as client:
            assert [model.id for model in client.models() if model.default_for] == ["whisper-base"]
        second.kill()
        assert up.wait(120) == 1
    finally:
        up.terminate()
        up.wait(120)
    last_line = said.read_text().splitlines()[-1]
    assert "Worker 2 (whisper-base) was killed by SIGKILL while starting" in last_line
    assert "Memory has probably run out. Close other programs" in last_line
