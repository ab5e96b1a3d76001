"""Known voices: who is named, and the likenesses from which the threshold was chosen."""

import base64
from collections.abc import Iterable
from itertools import permutations
from pathlib import Path

import numpy as np
import soxr

from benchmarks.accuracy.bench import Bench
from benchmarks.corpus import read_samples
from omnispool.schemas.results import Turn
from omnispool.voiceprints import Voiceprint
from omnispool_worker.helper_models.messages import HELPER_MESSAGES
from omnispool_worker.helper_models.speakers.embedding import Ge2e
from omnispool_worker.helper_models.speakers.segmentation import Segmentation
from omnispool_worker.helper_models.speakers.voices import find_voices
from omnispool_worker.helper_models.weights import chosen_entry, fetch_helper_weights
from omnispool_worker.pipeline.voices.voiceprints import voiceprints_of
from tests.support.decoding import decode_speech
from tests.support.media import RATE, encode, wav

ENROLLED_SECONDS, LEAST_SECONDS, TELEPHONE_RATE = 20, 4, 8000


def by_telephone(samples: np.ndarray) -> bytes:
    narrow = soxr.resample(samples, RATE, TELEPHONE_RATE)
    return encode("wav", "pcm_mulaw", narrow, rate=TELEPHONE_RATE)


def run(bench: Bench) -> None:
    strangers = sorted(bench.beside("strangers").glob("*.flac"))
    _likenesses_among(bench, strangers)
    client, others = bench.cluster.client, {}
    for reader, clips in bench.readers("test-other").items():
        sounds = list(map(read_samples, clips))
        ends = np.cumsum(list(map(len, sounds)))
        used = int(np.searchsorted(ends, ENROLLED_SECONDS * RATE)) + 1
        client.enrol(reader, wav(np.concatenate(sounds)[: ENROLLED_SECONDS * RATE]))
        others[reader] = [each for each in sounds[used:] if len(each) > LEAST_SECONDS * RATE]

    def names_in(files: Iterable[bytes]) -> list[set[str]]:
        jobs = [client.submit(file, identify=True, language="en") for file in files]
        results = (client.wait(job.id).result for job in jobs)
        return [{each.name for each in result.speakers} & others.keys() for result in results]

    print(f"Six readers enrolled from {ENROLLED_SECONDS} s each")
    for label, encoded in (("16 kHz", wav), ("8 kHz", by_telephone)):
        found = [(who, names) for who in others for names in names_in(map(encoded, others[who]))]
        right = sum(names == {reader} for reader, names in found)
        wrong = sum(bool(names - {reader}) for reader, names in found)
        named = sum(map(bool, names_in(map(encoded, map(read_samples, strangers)))))
        print(
            f"  {label}: {right} of their {len(found)} other clips named, {wrong} wrongly; "
            f"{named} of {len(strangers)} strangers named"
        )


def _likenesses_among(bench: Bench, clips: list[Path]) -> None:
    """Compares the first 60% of each clip with the rest of each. No enrolled reader takes part."""
    settings = bench.cluster.settings
    entry = chosen_entry(settings, "embedding")
    segmentation = Segmentation(str(fetch_helper_weights(chosen_entry(settings, "segmentation"))))
    embedding = Ge2e(str(fetch_helper_weights(entry)))

    def voiceprint(data: bytes) -> Voiceprint | None:
        found = (
            find_voices(segmentation, embedding, each.window)
            for each in decode_speech(data).windows
        )
        windows = [base64.b64encode(HELPER_MESSAGES.encode(each)).decode() for each in found]
        return voiceprints_of(windows, [Turn(start=0, end=99, speaker="A")], entry).get("A")

    sounds = [each for each in map(read_samples, clips) if len(each) > 2 * LEAST_SECONDS * RATE]
    halves = [np.split(each, [len(each) * 6 // 10]) for each in sounds]
    known = [voiceprint(wav(first)) for first, _ in halves]
    print(f"\nLikeness among {len(sounds)} strangers, as percentiles")
    for label, encoded in (("16 kHz", wav), ("8 kHz", by_telephone)):
        heard = [voiceprint(encoded(second)) for _, second in halves]
        same = [one.likeness_to(other) for one, other in zip(known, heard, strict=True)]
        pairs = permutations(range(len(sounds)), 2)
        different = [known[one].likeness_to(heard[other]) for one, other in pairs]
        print(
            f"  {label}: one person, 5 and 50: {np.percentile(same, [5, 50]).round(3)}; "
            f"two people, 99, 99.8 and 100: {np.percentile(different, [99, 99.8, 100]).round(3)}"
        )
