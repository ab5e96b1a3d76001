"""The real worker, but only its front end loads vLLM's plugins, and its engine's core does not."""

import os
import sys

from vllm.v1.engine import utils

from omnispool_cli.commands.components import worker

_start_cores = utils.CoreEngineProcManager.__init__


def _start_without_plugins(*arguments, **options):
    os.environ["VLLM_PLUGINS"] = "another"
    _start_cores(*arguments, **options)


if __name__ == "__main__":
    utils.CoreEngineProcManager.__init__ = _start_without_plugins
    worker(sys.argv[1])
