"""What hints that fit the speech gain, and what hints that do not fit it cost."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer

from benchmarks.accuracy.bench import Bench
from benchmarks.accuracy.outcomes import text_of
from benchmarks.corpus import Clip, load_clips, normalise, word_error_rate
from benchmarks.shifts import shifted

_UNRELATED = "Kubernetes, metformin, Siobhan, PostgreSQL, Kew, Thames, Anne, Marc, Hugh, Theo, Wong"
_PROSE = (
    "Hello, and welcome to the show. Thank you all. Today Will and Mary tell us what they think "
    "of the new plan, and then we hear from those who were there when it was made."
)
_LETTERS_OF_A_RARE_WORD = 6


def _chapter(clip: Clip) -> str:
    return clip.path.stem.rpartition("-")[0]


def _rare_words(clips: list[Clip]) -> dict[str, list[str]]:
    """Each chapter's long words for which Whisper has no token, with or without a capital."""
    tokenizer = Tokenizer.from_pretrained("openai/whisper-tiny")
    found = defaultdict(set)
    for clip in clips:
        for word in clip.reference.lower().split():
            forms = (f" {word}", f" {word.title()}")
            tokens = min(len(tokenizer.encode(form, add_special_tokens=False)) for form in forms)
            if tokens > 1 and word.isalpha() and len(word) >= _LETTERS_OF_A_RARE_WORD:
                found[_chapter(clip)].add(word)
    return {_chapter(clip): sorted(found[_chapter(clip)]) for clip in clips}


def hints_for(clips: list[Clip]) -> dict[str, list[str | None]]:
    """Each kind of hint, with its text for each clip."""
    rare = _rare_words(clips)
    before = [earlier for earlier, _ in pairwise([clips[-1], *clips])]
    return {
        "no hint": [None] * len(clips),
        "unrelated terms": [_UNRELATED] * len(clips),
        "prose": [_PROSE] * len(clips),
        "previous sentence": [f"{clip.reference.capitalize()}." for clip in before],
        "the chapter's terms": [", ".join(rare[_chapter(clip)]).title() for clip in clips],
    }


def report(clips: list[Clip], transcripts: dict[str, list[list[str]]]) -> None:
    """Prints a line for each kind of hint, given its transcripts in each round."""
    references, rare = [clip.reference for clip in clips], _rare_words(clips)
    terms = set(normalise(" ".join(word for words in rare.values() for word in words)).split())
    said = [Counter(w for w in normalise(text).split() if w in terms) for text in references]
    for kind, rounds in transcripts.items():
        rates = [word_error_rate(references, texts) for texts in rounds]
        right = sum(
            (wanted & Counter(normalise(text).split())).total()
            for texts in rounds
            for wanted, text in zip(said, texts, strict=True)
        )
        share = right / max(1, len(rounds) * sum(wanted.total() for wanted in said))
        each = " ".join(f"{rate:.2f}" for rate in rates)
        print(f"  {kind:21}{np.mean(rates):5.2f}% ({each}), with {share:.0%} of the terms right")


def run(bench: Bench, rounds: int) -> None:
    clips = load_clips(bench.beside("speech") / "test-other")
    if not clips:
        return
    print("\nWord errors on the clips with each kind of hint")
    hints, transcripts = hints_for(clips), defaultdict(list)
    for shifts in range(rounds):
        paths = [shifted(clip.path, shifts, bench.scratch) for clip in clips]
        for kind, texts in hints.items():
            options = ({"hint": text} for text in texts)
            jobs = bench.attempt(zip(paths, options, strict=True))
            transcripts[kind].append(list(map(text_of, jobs)))
    report(clips, transcripts)
