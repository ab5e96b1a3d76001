"""Results as long as a day's recording gives."""

import random
import string

from omnispool.schemas.results import InputSummary, Result, Segment, Word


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


def spoken(text, start, seconds_a_word=0.3, **fields):
    """A segment whose words follow each other without a pause."""
    words = [
        Word(
            word=word,
            start=round(start + index * seconds_a_word, 3),
            end=round(start + (index + 1) * seconds_a_word, 3),
            probability=1,
            speaker=fields.get("speaker"),
        )
        for index, word in enumerate(text.split())
    ]
    return Segment(start=words[0].start, end=words[-1].end, text=text, words=words, **fields)
