"""The process that runs Parakeet. It is the only one of its worker that needs torch."""

import gc
import os
import threading
from dataclasses import replace

import torch

from omnispool.runtime.heap import trim_heap, trim_heap_when_idle
from omnispool.runtime.isolated_process import Connection, serve
from omnispool_worker.engine.parakeet.batching import LIMITS, Limits, next_batch
from omnispool_worker.engine.parakeet.messages import (
    PARAKEET_MESSAGES,
    Boost,
    Iteration,
    Load,
    Loaded,
    LoadFailed,
    Transcribe,
    Transcribed,
)
from omnispool_worker.engine.parakeet.model import Model, load_model, quickest_precision


class _Inbox:
    """Holds the requests that are neither answered nor cancelled. A thread of its own fills it."""

    def __init__(self, connection: Connection) -> None:
        self.requests: dict[str, Transcribe] = {}
        self._changed = threading.Condition()
        threading.Thread(target=self._receive, args=[connection], daemon=True).start()

    def wait(self) -> list[Transcribe]:
        """Blocks until there are requests, and returns them with the oldest first."""
        with self._changed:
            self._changed.wait_for(lambda: self.requests)
            return list(self.requests.values())

    def _receive(self, connection: Connection) -> None:
        try:
            while True:
                message = connection.receive()
                with self._changed:
                    if isinstance(message, Transcribe):
                        self.requests[message.request_id] = message
                    else:
                        self.requests.pop(message.request_id, None)
                    self._changed.notify()
        finally:
            os._exit(0)  # the worker has gone, and the main thread may be deep in a batch


def _run_batch(model: Model, limits: Limits, inbox: _Inbox, connection: Connection) -> None:
    batch, frames = [], []
    for group in next_batch(inbox.wait(), limits):
        if wanted := [request for request in group if request.request_id in inbox.requests]:
            frames += model.encode([torch.tensor(request.features) for request in wanted])
            batch += wanted
            connection.send(Iteration(len(batch), {}))
    if batch:
        hinted = [index for index, request in enumerate(batch) if request.boosts]
        boosts: list[list[Boost]] = [[] for _ in batch] + [batch[index].boosts for index in hinted]
        tokens = model.decode(frames + [frames[index] for index in hinted], boosts)
        boosted = dict(zip(hinted, tokens[len(batch) :], strict=True))
        finished = {
            request.request_id: Transcribed(tokens[index], boosted.get(index))
            for index, request in enumerate(batch)
        }
        for request_id in finished:
            inbox.requests.pop(request_id, None)
        connection.send(Iteration(len(batch), finished))


def _run(load: Load, connection: Connection) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    is_exact = load.precision == "float32" and device == "cpu"
    precision = "float32" if is_exact else quickest_precision(device)
    try:
        model = load_model(load.folder, device, precision)
    except Exception as error:
        connection.send(LoadFailed(str(error).strip().partition("\n")[0]))
        return
    gc.collect()
    trim_heap()
    trim_heap_when_idle()
    gc.freeze()
    limits = replace(LIMITS[device], requests=load.batch_sizes[device])
    connection.send(Loaded(device, precision, limits.requests, model.log_mel, model.frame_seconds))
    inbox = _Inbox(connection)
    while True:
        _run_batch(model, limits, inbox, connection)


def main() -> None:
    with torch.inference_mode():
        serve(_run, PARAKEET_MESSAGES, niceness=0)
