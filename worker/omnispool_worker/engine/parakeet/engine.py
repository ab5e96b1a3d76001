"""The worker's side of Parakeet's process."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import psutil
import structlog
from tokenizers import Tokenizer

from omnispool.errors import SetupError
from omnispool.models.catalogue import ModelEntry
from omnispool.runtime.processes import is_alive
from omnispool_worker.engine.interface import (
    Completion,
    EngineDied,
    EngineStats,
    LoadedModel,
    OnDelta,
)
from omnispool_worker.engine.parakeet.batching import batch_sizes
from omnispool_worker.engine.parakeet.messages import (
    PARAKEET_MESSAGES,
    Cancel,
    Iteration,
    Load,
    Loaded,
    LoadFailed,
    Token,
    Transcribe,
    Transcribed,
)
from omnispool_worker.engine.parakeet.preparation import ParakeetPreparer, PreparedRequest
from omnispool_worker.engine.parakeet.starting import start_process
from omnispool_worker.engine.weights import fetch_weights

log = structlog.get_logger()


class ParakeetEngine:
    """Implements `Engine`. Making one loads the model, and blocks until it is ready."""

    def __init__(self, entry: ModelEntry) -> None:
        # The process starts first, so that it imports torch while the weights are fetched.
        self._socket, self._process = start_process()
        try:
            log.info("fetching weights", weights=entry.weights)
            folder, revision = fetch_weights(entry)
            loaded = self._load(entry, Load(str(folder), entry.precision, batch_sizes(entry)))
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except BaseException:
            self.shutdown()
            raise
        log.info("loaded Parakeet", device=loaded.device, precision=loaded.precision)
        self.model = LoadedModel(
            revision=revision,
            tokenizer=tokenizer,
            config=None,
            context_tokens=0,
            batch_size=loaded.batch_size,
            device=loaded.device,
            batches_slow_each_request=loaded.device == "cpu",
        )
        self.processes: set[psutil.Process] = {self._process}
        self.preparer = ParakeetPreparer(self.model, loaded.log_mel)
        self._frame_seconds, self._stats = loaded.frame_seconds, EngineStats()
        self._answers: dict[str, asyncio.Future[Transcribed]] = {}
        self._outbox: asyncio.Queue[Transcribe | Cancel] = asyncio.Queue()
        self._exchange: asyncio.Task[None] | None = None

    def _load(self, entry: ModelEntry, load: Load) -> Loaded:
        try:
            self._socket.sendall(PARAKEET_MESSAGES.with_length(load))
            answer: Loaded | LoadFailed = PARAKEET_MESSAGES.read(self._socket)
        except (EOFError, ConnectionError):
            raise SetupError(
                f"The engine of {entry.name} died while it started. If the log above gives no "
                "cause, it probably ran out of memory."
            ) from None
        if isinstance(answer, LoadFailed):
            raise SetupError(f"The weights of {entry.name} could not be loaded: {answer.reason}")
        return answer

    @property
    def dead(self) -> bool:
        return not is_alive(self._process) or bool(self._exchange and self._exchange.done())

    def stats(self) -> EngineStats:
        return self._stats

    async def generate(
        self, prepared: PreparedRequest, request_id: str, on_delta: OnDelta | None = None
    ) -> Completion:
        # The constructor runs outside the event loop, so the first request starts this task.
        self._exchange = self._exchange or asyncio.create_task(self._exchange_messages())
        if self._exchange.done():
            raise EngineDied
        answer = self._answers[request_id] = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait(Transcribe(request_id, prepared.features, prepared.boosts))
        try:
            tokens = await answer
        finally:
            if self._answers.pop(request_id, None):
                self._outbox.put_nowait(Cancel(request_id))
        plain = self._completion(tokens.plain, prepared.max_tokens)
        if tokens.boosted is None:
            return plain
        return replace(plain, boosted=self._completion(tokens.boosted, prepared.max_tokens))

    def _completion(self, tokens: list[Token], max_tokens: int) -> Completion:
        kept, seconds = tokens[:max_tokens], self._frame_seconds
        return Completion(
            token_ids=[token.id for token in kept],
            text="",
            finish="stop" if len(kept) == len(tokens) else "length",
            prompt_tokens=0,
            logprobs=[token.logprob for token in kept],
            token_times=[(t.frame * seconds, (t.frame + t.duration) * seconds) for t in kept],
        )

    async def _exchange_messages(self) -> None:
        """Passes messages both ways until the process hangs up, then fails the pending requests."""
        reader, writer = await asyncio.open_connection(sock=self._socket.dup())

        async def send() -> None:
            while True:
                writer.write(PARAKEET_MESSAGES.with_length(await self._outbox.get()))

        sending = asyncio.create_task(send())
        try:
            with suppress(EOFError, ConnectionError):
                while True:
                    self._note(await PARAKEET_MESSAGES.read_async(reader))
        finally:
            sending.cancel()
            writer.transport.abort()
            for answer in self._answers.values():
                if not answer.done():
                    answer.set_exception(EngineDied())

    def _note(self, iteration: Iteration) -> None:
        self._stats.iterations += 1
        self._stats.largest_batch = max(self._stats.largest_batch, iteration.batch)
        for request_id, tokens in iteration.finished.items():
            answer = self._answers.pop(request_id, None)
            if answer and not answer.done():
                answer.set_result(tokens)

    def shutdown(self) -> None:
        with suppress(psutil.Error):
            self._process.kill()
            self._process.wait()
        self._socket.close()
