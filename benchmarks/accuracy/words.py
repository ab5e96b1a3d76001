"""Word times, beside faster-whisper's with the same weights, or else with whisper-base's."""

from benchmarks.accuracy.bench import Bench, with_answers
from benchmarks.accuracy.word_scores import TimedWord, heard_right, read_words, share_on_time
from benchmarks.contenders.faster_whisper import FasterWhisper
from omnispool.models.catalogue import load_catalogue


def run(bench: Bench) -> None:
    print("\nWords that were heard right, and have both ends within 0.2 s")
    whisper = (
        bench.entry if bench.entry.family == "whisper" else load_catalogue().find("whisper-base")
    )
    peer = FasterWhisper(whisper, "cpu")
    for folder in (bench.beside("words"), bench.conversations):
        answers = with_answers(folder, ".words.tsv")
        ours, theirs = [], []
        for path, job in zip(
            answers, bench.run(list(answers), words=True, language="en"), strict=True
        ):
            reference = read_words(answers[path])
            own = [word for segment in job.result.segments for word in segment.words]
            for pairs, words in ((ours, own), (theirs, peer.words(path))):
                pairs += heard_right(reference, [TimedWord(w.word, w.start, w.end) for w in words])
        if ours and theirs:
            print(
                f"  {folder.name:15}omnispool {share_on_time(ours):.1f}% of {len(ours)}, "
                f"faster-whisper {share_on_time(theirs):.1f}% of {len(theirs)}: "
                f"{share_on_time(ours) - share_on_time(theirs):+.1f} points",
            )
