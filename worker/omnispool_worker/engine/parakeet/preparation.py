"""Making a request ready for Parakeet's process, which each job process does without torch."""

from dataclasses import dataclass

from omnispool_worker.engine.interface import EngineRequest, LoadedModel
from omnispool_worker.engine.parakeet.features import LogMel
from omnispool_worker.engine.parakeet.messages import Boost
from omnispool_worker.media.audio.mixing import Samples


@dataclass(frozen=True)
class PreparedRequest:
    features: Samples
    boosts: list[Boost]
    max_tokens: int


@dataclass
class ParakeetPreparer:
    """Implements `Preparer` for a prompt that has `audio`, and the `boosts` of a hint."""

    model: LoadedModel
    log_mel: LogMel

    async def prepare(self, request: EngineRequest) -> PreparedRequest:
        prompt = request.prompt
        return PreparedRequest(self.log_mel(prompt["audio"]), prompt["boosts"], request.max_tokens)
