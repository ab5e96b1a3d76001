"""A user's own script: the times of its words, and passages that only one side has."""

import numpy as np

from benchmarks.accuracy.bench import Bench, with_answers
from benchmarks.accuracy.word_scores import TimedWord, read_words, share_on_time
from benchmarks.corpus import load_clips, read_samples
from omnispool.schemas.jobs import Job
from tests.support.media import RATE

_SLACK_SECONDS = 0.5


def _words_of(job: Job) -> list[TimedWord]:
    return [TimedWord(w.word, w.start, w.end) for each in job.result.segments for w in each.words]


def run(bench: Bench) -> None:
    answers = with_answers(bench.beside("words"), ".words.tsv")
    references = {path: read_words(answers[path]) for path in answers}
    scripts = {path: " ".join(word.text for word in words) for path, words in references.items()}
    jobs = bench.attempt((path, {"script": scripts[path], "language": "en"}) for path in answers)
    pairs = [
        pair
        for job, words in zip(jobs, references.values(), strict=True)
        for pair in zip(words, _words_of(job), strict=True)
    ]
    print(
        f"\nA script's words with both ends in 0.2 s: {share_on_time(pairs):.1f}% of {len(pairs)}"
    )
    _with_passages_left_out(bench)


def _with_passages_left_out(bench: Bench) -> None:
    """Each utterance of two chapters is a paragraph."""
    clips = load_clips(bench.beside("speech") / "train-clean-100")
    not_written, not_said = clips[len(clips) // 3], clips[2 * len(clips) // 3]
    said = [clip for clip in clips if clip != not_said]
    written = [clip for clip in clips if clip != not_written]
    ends = np.cumsum([len(read_samples(clip.path)) / RATE for clip in said])
    spans = dict(zip(said, zip([0, *ends], ends, strict=False), strict=True))
    script = "\n\n".join(clip.reference for clip in written)
    (job,) = bench.run(
        [bench.joined("chapters", [c.path for c in said])], script=script, language="en"
    )
    clip_of_word = [clip for clip in written for _ in clip.reference.split()]
    in_place = [
        spans[clip][0] - _SLACK_SECONDS <= word.start <= word.end <= spans[clip][1] + _SLACK_SECONDS
        for clip, word in zip(clip_of_word, _words_of(job), strict=True)
        if clip != not_said
    ]
    first = clip_of_word.index(not_said) + 1
    print(
        f"Two chapters: {sum(in_place)} of {len(in_place)} words are within their paragraph's time"
    )
    print(f"  Not in the text: {spans[not_written][0]:.1f} s to {spans[not_written][1]:.1f} s")
    print(f"  Not in the sound: words {first} to {first + clip_of_word.count(not_said) - 1}")
    for warning in job.result.warnings:
        print(f"  {warning.code}, {warning.start} s to {warning.end} s: {warning.message}")
