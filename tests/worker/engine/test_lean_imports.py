import subprocess
import sys

import pytest

IMPORTS_THE_HELPERS = """
import gc, sys
from omnispool_worker.engine.lean_imports import import_leanly
import_leanly("omnispool_worker.helper_models.process")
assert gc.isenabled()
print(*sys.modules)
"""


@pytest.mark.lengthy
def test_a_process_has_the_libraries_that_it_uses_but_not_transformers_other_ones():
    printed = subprocess.check_output([sys.executable, "-c", IMPORTS_THE_HELPERS], text=True)
    modules = set(printed.split())
    assert {"scipy", "transformers.models.whisper"} <= modules
    assert not {"sklearn", "torchvision", "triton"} & modules
