"""Beam search as transformers does it by default, with one request for each beam and token.

vLLM's beam search is not used: it ranks finished answers differently, and its requests would bypass
the scheduler that makes owners take turns.
"""

from dataclasses import dataclass, replace

from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.pipeline.attempt import Generate, all_of

_MOST_RUNNERS_UP = 20  # the most top logprobs that vLLM reports for one token


@dataclass(frozen=True)
class Beam:
    token_ids: tuple[int, ...] = ()
    # For each position, the logprobs of the likeliest tokens there, by token id.
    top_logprobs: tuple[dict[int, float], ...] = ()
    logprob: float = 0

    @property
    def score(self) -> float:
        """The mean logprob per token, since the sum would favour short answers."""
        return self.logprob / len(self.token_ids)


async def search_beams(
    generate: Generate, request: EngineRequest, width: int, end_token_ids: frozenset[int]
) -> list[Beam]:
    """Returns the best `width` answers, the best first. The request needs a `shared_prompt`."""
    # Ask for enough tokens to fill every beam even if all the end tokens are among the likeliest.
    runners_up = min(_MOST_RUNNERS_UP, max(request.top_logprobs, width + len(end_token_ids)))
    step = EngineRequest(
        request.prompt,
        max_tokens=1,
        logprobs=True,
        top_logprobs=runners_up,
        detokenize=False,
        stop_loops=False,
        shared_prompt=request.shared_prompt,
    )
    running, finished = [Beam()], list[Beam]()
    for length in range(1, request.max_tokens + 1):
        steps: list[Completion] = await all_of(
            [generate(replace(step, continuation=beam.token_ids)) for beam in running]
        )
        candidates = [
            Beam((*beam.token_ids, token), (*beam.top_logprobs, choices), beam.logprob + logprob)
            for beam, (choices,) in zip(running, (s.top_logprobs for s in steps), strict=True)
            for token, logprob in choices.items()
        ]
        candidates.sort(key=lambda beam: -beam.logprob)
        is_last = length == request.max_tokens
        finished += [b for b in candidates[:width] if is_last or b.token_ids[-1] in end_token_ids]
        finished = sorted(finished, key=lambda beam: -beam.score)[:width]
        running = [beam for beam in candidates if beam.token_ids[-1] not in end_token_ids][:width]
        if len(finished) == width and running[0].score <= finished[-1].score:
            break
    return finished
