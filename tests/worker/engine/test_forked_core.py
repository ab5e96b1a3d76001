import subprocess
import sys

PROGRAM = """
import gc, os
from types import SimpleNamespace
from omnispool_worker.engine import forked_core

def report():
    print("collecting:", gc.isenabled(), flush=True)

forked_core._MODULES, forked_core.is_cpu_build = (), lambda: True
forked_core.prepare_environment = os.environ.update
entry = SimpleNamespace(engine={}, engine_cpu={})
forked_core.import_once_and_fork_a_core(entry, {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"})
core = forked_core._spares.pop().given(report, "core", {})
core.start()
core.join()
"""


def test_the_forked_core_collects_its_garbage():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=60)
    assert printed == "collecting: True\n"
