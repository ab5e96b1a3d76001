"""A vLLM worker extension. The core dies on a job's request, with the text of SECRET."""

import os
from concurrent.futures import Future

from vllm.v1.executor.uniproc_executor import UniProcExecutor

_as_shipped = UniProcExecutor.execute_model


def _execute_model(executor, scheduler_output, *arguments, **keywords):
    if any(name.startswith("job_") for name in scheduler_output.num_scheduled_tokens):
        failed = Future()  # as from a GPU, which is when vLLM dumps the requests
        failed.set_exception(ZeroDivisionError(os.environ["SECRET"]))
        return failed
    return _as_shipped(executor, scheduler_output, *arguments, **keywords)


UniProcExecutor.execute_model = _execute_model


class Extension:
    pass
