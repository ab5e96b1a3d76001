"""Results as long as a day's recording gives."""

import random
import string

from omnispool.schemas.results import InputSummary, Result, Segment


def long_result(hours):
    """A segment every five seconds, of made-up words that compress about as real ones do."""
    rng = random.Random(1)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(2000)]
    seconds = round(hours * 3600)
    segments = [
        Segment(start=start, end=start + 4.5, text=" ".join(rng.choices(words, k=13)))
        for start in range(0, seconds, 5)
    ]
    return Result(
        text=" ".join(segment.text for segment in segments),
        duration=seconds,
        inputs=[InputSummary(kind="audio", duration=seconds)],
        segments=segments,
    )


def replace_result(cluster, job_id, result):
    change = "UPDATE jobs SET result = CAST(:result AS json) WHERE id = :id"
    cluster.sql(change, result=result.model_dump_json(), id=job_id)
