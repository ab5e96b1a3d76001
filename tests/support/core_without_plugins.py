"""The real worker, but only its front end loads vLLM's plugins, and its engine's core does not."""

import os
import sys

from vllm.v1.engine import utils

from omnispool_cli.commands.components import worker

_get_context = utils.get_mp_context


def _context_without_plugins():
    os.environ["VLLM_PLUGINS"] = "another"
    return _get_context()


if __name__ == "__main__":
    utils.get_mp_context = _context_without_plugins
    worker(sys.argv[1])
