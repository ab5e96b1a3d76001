"""An embedding step: one model's vectors of a job's passages or keyframes."""

from pydantic import BaseModel

from omnispool.embeddings.passages import Passage, keyframes_of, passages_of
from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import Result
from omnispool_worker.families.embedding import Embedding
from omnispool_worker.pipeline.attempt import Attempt, all_of
from omnispool_worker.pipeline.shots.frames import decode_frame

_VECTORS_A_WRITE = 64


class Embedded(BaseModel):
    vectors: int


async def embed(attempt: Attempt, result: Result) -> Embedded:
    family, store = attempt.family, attempt.work.store_vectors
    if not isinstance(family, Embedding) or store is None:
        raise PermanentFault(Code.UNSUPPORTED_TASK, f"{attempt.entry.name} does not embed.")
    shots = result.shots or []
    passages = keyframes_of(result) if "image" in attempt.entry.modalities else passages_of(result)
    attempt.allow_time_for(len(passages))

    async def vector_of(passage: Passage) -> list[float]:
        if passage.kind == "picture" and passage.shot is not None:
            uri = str(shots[passage.shot].keyframe)
            request = family.of_picture(await decode_frame(attempt, uri, family.picture_pixels))
        else:
            request = family.of_text(passage.text)
        return family.vector_of(await attempt.generate(request))

    for first in range(0, len(passages), _VECTORS_A_WRITE):
        some = passages[first : first + _VECTORS_A_WRITE]
        vectors = await all_of(list(map(vector_of, some)))
        weights = family.weights_name(attempt.entry.name, vectors[0])
        is_last = first + len(some) == len(passages)
        await store(weights, first, list(zip(some, vectors, strict=True)), is_last)
    return Embedded(vectors=len(passages))
