import asyncio
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from omnispool.errors import SetupError
from omnispool_worker.engine.patches.plugin import PATCHES_VARIABLE, confirm_patches
from tests.support.cluster import eventually
from tests.support.forked_workers import forked
from tests.support.media import SAMPLE

LOAD_AS_VLLM_DOES = """
import sys
from importlib.metadata import entry_points

entry_points(group="vllm.general_plugins")["omnispool"].load()()
print(*(name for name in sys.modules if name.startswith(("vllm", "torch"))))
"""


def test_the_plugin_is_installed_and_leaves_anyone_elses_vllm_alone():
    assert PATCHES_VARIABLE not in os.environ
    assert subprocess.check_output([sys.executable, "-c", LOAD_AS_VLLM_DOES]).split() == []


@pytest.mark.engine
@pytest.mark.parametrize(
    ("module", "variables", "where"),
    [
        (None, {"VLLM_PLUGINS": "another"}, "this process"),
        ("tests.support.core_without_plugins", {}, "the engine's processes"),
    ],
    ids=["everywhere", "in the core"],
)
def test_a_worker_takes_no_job_if_vllm_skips_the_plugin(cluster, module, variables, where):
    job = cluster.client.submit(SAMPLE, model="whisper-tiny")
    worker = forked(cluster.worker("whisper-tiny", module))
    worker.environment |= variables
    worker.start()
    try:
        eventually(lambda: not worker.running, 300)
        assert worker.process.returncode == 1
    finally:
        worker.kill()
        job = cluster.client.cancel(job.id)
    assert f"did not apply omnispool's patches in {where}" in worker.log_tail(1)
    assert job.attempts == 0


def test_one_patch_missing_from_one_worker_of_one_core_is_enough(monkeypatch):
    def confirm(*cores):
        async def ask_each(_method):
            return cores

        asyncio.run(confirm_patches(SimpleNamespace(call_utility_all_async=ask_each)))

    both = ["start_errors", "encoder_order"]
    monkeypatch.setenv(PATCHES_VARIABLE, ",".join(both))
    confirm([both, both], [both, both])
    with pytest.raises(SetupError, match="did not apply"):
        confirm([both, both], [both, ["start_errors"]])
