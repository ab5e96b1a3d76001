"""Getting the answers to one prompt from the model, and trying again after bad ones."""

import asyncio
from dataclasses import replace

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import Choice, Notice, Segment, WarningCode
from omnispool_worker.engine.interface import Completion, EngineRequest, Finish, SharedPrompt
from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.pipeline.attempt import Attempt, WindowOutcome, all_of
from omnispool_worker.pipeline.questions.beam_search import Beam, search_beams
from omnispool_worker.pipeline.questions.choices import ChoiceReader
from omnispool_worker.pipeline.questions.drafts import Draft

# An answer that gets stuck repeating itself is generated again at each of these in turn.
_RETRY_TEMPERATURES = (0.4, 0.8)


class Answer(WindowOutcome):
    """The model's answer about one part of the input, or about all of it."""

    text: str = ""
    start: float = 0
    end: float = 0
    # Set only in the job's final answer, whose `text` is then that of the first choice.
    choices: list[Choice] = []

    @property
    def segment(self) -> Segment:
        return Segment(start=self.start, end=self.end, text=self.text)


class Sampler:
    """Runs a request with any retries, samples or beams. Adds usage and warnings to `answer`."""

    def __init__(
        self,
        attempt: Attempt,
        family: ChatFamily,
        request: EngineRequest,
        reader: ChoiceReader,
        answer: Answer,
        what: str,  # how warnings refer to this answer
    ) -> None:
        self._attempt, self._family, self._request = attempt, family, request
        self._reader, self._answer, self._what = reader, answer, what

    async def sample(self, audio_seconds: float) -> Choice:
        """Returns one intermediate answer, such as a note. It is not streamed."""
        return await self._sample(self._request, 0, audio_seconds, streams=False)

    async def choices(self, audio_seconds: float) -> list[Choice]:
        """Returns the job's `n` final answers. Only the first adds the prompt to the usage."""
        spec = self._attempt.spec
        count, request = spec.n or 1, replace(self._request, shared_prompt=SharedPrompt())
        if (spec.beams or 1) > 1:
            return await self._best_beams(request, spec.beams or 1, count, audio_seconds)
        if count > 1 and spec.temperature is None:  # greedy answers would all be the same
            request = replace(request, temperature=1)
        seeds = [None if spec.seed is None else spec.seed + index for index in range(count)]
        streams = spec.token_stream is not None
        return await all_of(
            [
                self._sample(replace(request, seed=seed), index, audio_seconds, streams)
                for index, seed in enumerate(seeds)
            ]
        )

    async def _sample(
        self, request: EngineRequest, index: int, audio_seconds: float, streams: bool
    ) -> Choice:
        warmer = (
            replace(request, temperature=max(heat, request.temperature), seed=request.seed or index)
            for heat in _RETRY_TEMPERATURES
        )
        for variant in (request, *warmer):
            draft = Draft(index, self._reader, self._attempt.work.add_to_draft) if streams else None
            completion = await self._attempt.generate(variant, draft.extend if draft else None)
            self._count(completion, audio_seconds, with_prompt=index == 0)
            choice = await asyncio.to_thread(self._reader.read, completion)
            is_empty = not (choice.text or choice.tool_calls)
            if is_empty and completion.finish == "length" and completion.text.strip():
                message = f"The model thought for all {request.max_tokens} of its `max_tokens`."
                raise PermanentFault(Code.INVALID_OUTPUT, f"{message} Raise that.")
            is_good = completion.finish != "repetition" and (request.stop or not is_empty)
            if is_good or (draft and draft.text and self._attempt.spec.token_stream == "once"):
                break
        self._warn_of(completion.finish)
        return choice

    async def _best_beams(
        self, request: EngineRequest, width: int, count: int, audio_seconds: float
    ) -> list[Choice]:
        async def generate(request: EngineRequest, on_delta: object = None) -> Completion:
            completion = await self._attempt.generate(request)
            self._count(completion, audio_seconds, with_prompt=not request.continuation)
            return completion

        if request.temperature or request.sampling:
            message = "A beam search does not sample, so `temperature` and the like were ignored."
            self._answer.notices.append(Notice(code=WarningCode.OPTION_IGNORED, message=message))
        beams = await search_beams(generate, request, width, self._family.end_token_ids)
        completions = [self._as_completion(beam) for beam in beams[:count]]
        for completion in completions:
            self._warn_of(completion.finish)
        return [await asyncio.to_thread(self._reader.read, each) for each in completions]

    def _as_completion(self, beam: Beam) -> Completion:
        tokens, places = list(beam.token_ids), list(beam.top_logprobs)
        has_ended = tokens[-1] in self._family.end_token_ids
        text = whole = self._family.text_of(tokens[:-1] if has_ended else tokens)
        for stop in self._request.stop:
            text = text.partition(stop)[0]
        logprobs = [place[token] for place, token in zip(places, tokens, strict=True)]
        finish: Finish = "stop" if has_ended or text != whole else "length"
        return Completion(tokens, text, finish, 0, logprobs, top_logprobs=places)

    def _count(self, completion: Completion, audio_seconds: float, with_prompt: bool) -> None:
        if with_prompt:
            self._answer.count(completion, audio_seconds)
        else:
            self._answer.count(replace(completion, prompt_tokens=0, cached_tokens=0))

    def _warn_of(self, finish: Finish) -> None:
        if finish == "length":
            code, tokens = WarningCode.OUTPUT_CUT_OFF, self._request.max_tokens
            message = f"{self._what} was cut off at {tokens} tokens. Raise `max_tokens`."
            if self._request.json_schema is not None:
                raise PermanentFault(Code.INVALID_OUTPUT, message)
        elif finish == "repetition":
            code = WarningCode.OUTPUT_LOOPED
            message = f"{self._what} kept repeating itself, and was stopped."
        else:
            return
        if (notice := Notice(code=code, message=message)) not in self._answer.notices:
            self._answer.notices.append(notice)
