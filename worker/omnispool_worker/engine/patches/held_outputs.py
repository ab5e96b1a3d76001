"""Keeps a request's tokens in vLLM's core until the request ends, or a stream is due to get them.

vLLM sends new tokens to the front end after every iteration (v1/core/sched/scheduler.py:2026),
though omnispool mostly reads whole answers. Receiving them costs the worker's main process more
than all its other work. Delete this patch when the core holds back FINAL_ONLY requests by itself.
"""

import time
from typing import Any

import numpy as np
from vllm.sampling_params import RequestOutputKind
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs
from vllm.v1.outputs import LogprobsLists

from omnispool.settings import load_settings
from omnispool_worker.engine.interface import RUNNERS_UP_ARGUMENT

# Send something at least this often: the worker restarts a silent engine as hung, and its metrics
# are updated from these messages.
_REPORT_SECONDS = 5
# All streaming requests together send at most about this many outputs a second. In a full batch,
# each output therefore holds several tokens.
_STREAMED_OUTPUTS_A_SECOND = 2000

_as_shipped = Scheduler.update_from_output


class HeldOutputs:
    """Gathers each request's outputs, and chooses which to send after each iteration."""

    def __init__(self, report_seconds: float) -> None:
        self._report_seconds = report_seconds
        self._later_tokens: dict[str, list[EngineCoreOutput]] = {}
        self._ready: list[EngineCoreOutput] = []
        self._report_due = self._streams_due = 0.0

    def after_iteration(
        self, outputs: list[EngineCoreOutput], running: dict[str, Any]
    ) -> list[EngineCoreOutput] | None:
        """Returns the outputs to send now, or None if no message is needed."""
        is_urgent, streamed = not running, []
        for output in outputs:
            name = output.request_id
            sampling = None if output.finished else running[name].sampling_params
            is_streamed = sampling and sampling.output_kind != RequestOutputKind.FINAL_ONLY
            # Hold nothing back if the request has stop strings, which only the front end detects,
            # or wants top log-probabilities, which `_joined` would drop.
            if sampling and (sampling.stop or RUNNERS_UP_ARGUMENT in (sampling.extra_args or {})):
                self._ready.append(output)
                is_urgent = True
            elif name in self._later_tokens:
                self._later_tokens[name].append(output)
                if is_streamed:
                    streamed.append(name)
            else:
                # A request's first output is never merged, so it keeps its top log-probabilities.
                self._ready.append(output)
                self._later_tokens[name] = []
                is_urgent |= bool(is_streamed)
            if output.finished:
                self._release(name)
                is_urgent = True
        if streamed and time.monotonic() >= self._streams_due:
            for name in streamed:
                self._release(name, keep_place=True)
            self._streams_due = time.monotonic() + len(streamed) / _STREAMED_OUTPUTS_A_SECOND
            is_urgent = True
        if outputs and time.monotonic() >= self._report_due:
            self._release(outputs[0].request_id, keep_place=True)
        elif not is_urgent:
            return None
        for name in self._later_tokens.keys() - running.keys():
            del self._later_tokens[name]  # the request was aborted
        ready, self._ready = self._ready, []
        self._report_due = time.monotonic() + self._report_seconds
        return ready

    def _release(self, name: str, keep_place: bool = False) -> None:
        held = self._later_tokens.pop(name, None)
        if held:
            self._ready.append(_joined(held))
        if keep_place and held is not None:
            self._later_tokens[name] = []


def _joined(outputs: list[EngineCoreOutput]) -> EngineCoreOutput:
    last = outputs[-1]
    if parts := [output.new_logprobs for output in outputs if output.new_logprobs]:
        last.new_logprobs = LogprobsLists(
            np.concatenate([part.logprob_token_ids[:, :1] for part in parts]),
            np.concatenate([part.logprobs[:, :1] for part in parts]),
            np.concatenate([part.sampled_token_ranks for part in parts]),
        )
    last.new_token_ids = [token for output in outputs for token in output.new_token_ids]
    last.events = [event for output in outputs for event in output.events or []] or None
    return last


def _update_and_hold(scheduler: Any, *arguments: Any) -> dict[int, EngineCoreOutputs]:
    by_front_end: dict[int, EngineCoreOutputs] = _as_shipped(scheduler, *arguments)
    if not hasattr(scheduler, "held_outputs"):
        stall_seconds = load_settings(need_database=False).engine_stall_seconds
        scheduler.held_outputs = HeldOutputs(min(_REPORT_SECONDS, stall_seconds / 4))
    if not by_front_end:
        return by_front_end
    # vLLM makes one message for each client, and this engine's only client is its worker.
    (message,) = by_front_end.values()
    ready = scheduler.held_outputs.after_iteration(message.outputs, scheduler.requests)
    if ready is None and not message.finished_requests:
        return {}
    message.outputs = ready or []
    return by_front_end


def apply() -> None:
    """Makes vLLM's scheduler hold outputs back. `AsyncScheduler` inherits the method."""
    Scheduler.update_from_output = _update_and_hold
