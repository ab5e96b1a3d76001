"""Where cues break in a clean reading, and how fast they must be read when people overlap."""

import re
from itertools import accumulate, pairwise

import srt

from benchmarks.accuracy.bench import Bench
from omnispool.schemas.results import Word

_PAUSE_SECONDS = 0.2
_LINE_WIDTH = 42


def count_faults(cues: list[srt.Subtitle], words: list[Word]) -> dict[str, int]:
    """`words` are those of the cues, with their times, by which a pause is told."""
    gaps = [after.start - word.end for word, after in pairwise(words)]
    # Matched by letters, so that cues which were made without words can be judged too.
    letters = accumulate(len(word.word.replace(" ", "")) for word in words)
    gap_after = dict(zip(letters, [*gaps, _PAUSE_SECONDS], strict=True))
    texts = [" ".join(cue.content.split()) for cue in cues]
    cue_ends = accumulate(len(text.replace(" ", "")) for text in texts)
    after_title = [bool(re.search(r"\b(Mrs?|Ms|Dr|St|Miss|Sir)\.?$", text)) for text in texts]
    return {
        "cues": len(cues),
        "end after a title": sum(after_title),
        "fit a line and are split": sum(
            "\n" in cue.content and len(text) <= _LINE_WIDTH
            for cue, text in zip(cues, texts, strict=True)
        ),
        "end with neither punctuation nor a pause": sum(
            (is_title or text[-1].isalnum()) and gap_after.get(end, 0) < _PAUSE_SECONDS
            for text, end, is_title in zip(texts, cue_ends, after_title, strict=True)
        ),
    }


def run(bench: Bench) -> None:
    print("\nSubtitles")
    client = bench.cluster.client
    chapters = [bench.joined(*pair) for pair in bench.readers("train-clean-100").items()]
    timed, plain = bench.run(chapters, words=True), bench.run(chapters)
    for name, jobs in (("with words", timed), ("without", plain)):
        for job, with_words in zip(jobs, timed, strict=True):
            words = [word for segment in with_words.result.segments for word in segment.words]
            counts = count_faults(list(srt.parse(client.result(job.id, "srt"))), words)
            shares = (f"{n} {what} ({100 * n / counts['cues']:.0f}%)" for what, n in counts.items())
            print(f"  {job.inputs[0].label}, {name}: {', '.join(shares)}")
    if (call := bench.beside("hard") / "call_overlap.wav").exists():
        split = {"channels": "split"}
        for options in (split, split | {"words": True}, {"speakers": True}):
            cues = list(srt.parse(client.result(bench.run([call], **options)[0].id, "srt")))
            rate = max(len(cue.content) / (cue.end - cue.start).total_seconds() for cue in cues)
            print(f"  {call.name}, {options}: at most {rate:.1f} characters a second")
