"""Finding shots and reading slides: how well, how fast beside PySceneDetect, and at what cost."""

import argparse
import multiprocessing
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import av
import scenedetect

from benchmarks.timing import timed
from benchmarks.videos import Video, edited, lecture
from omnispool.models.catalogue import load_helper_entries
from omnispool_worker.helper_models.weights import fetch_helper_weights
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.decoder.messages import DecoderCommand
from omnispool_worker.media.shots.decoding import DecodeShots, ShotOptions
from omnispool_worker.media.shots.finder import FoundShot
from omnispool_worker.media.video.scenes import DecodeScenes
from tests.support.decoding import LIMITS
from tests.support.media import SHARED

NAME, FULL_HD, NEAR_SECONDS, ROUNDS = MediaName("it"), (1920, 1080), 0.6, 3
JOINTS = ["cut", "cut", "dissolve", "cut", "fade", "flash"] * 4
SHOTS = DecodeShots(NAME, LIMITS, ShotOptions())
# A model looked at the frames around each change that any of the detectors reported. The other
# shared videos are one shot each.
REAL_CUTS = {
    "nasa_13013.mp4": [5.4, 8.08],
    "tears-of-steel-battle-clip-medium.webm": [
        2.17, 5.08, 6.58, 9.21, 12.88, 29.79, 32.83, 36.33, 37.54, 41.12, 46.96, 48.3, 50.12, 51.42,
        51.92, 53.5, 56.04, 57.42, 59.58, 61.33, 63.54, 65.46, 67.42, 68.75, 70.38,
    ],
}  # fmt: skip


def run(command: DecoderCommand, path: Path) -> Iterator[object]:
    with path.open("rb") as file:

        def fetch(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        yield from command.run(BlockFile(path.stat().st_size, fetch))


def our_cuts(path: Path) -> list[float]:
    return [each.start for each in run(SHOTS, path) if isinstance(each, FoundShot)][1:]


def their_cuts(detector: type, path: Path) -> list[float]:
    return [start.seconds for start, _ in scenedetect.detect(str(path), detector())][1:]


def count_matches(found: list[float], truth: list[float]) -> int:
    left = list(found)
    for true in truth:
        if near := [cut for cut in left if abs(cut - true) <= NEAR_SECONDS]:
            left.remove(min(near, key=lambda cut: abs(cut - true)))
    return len(found) - len(left)


def compare(label: str, videos: dict[Path, list[float]]) -> None:
    detectors: dict[str, Callable[[Path], list[float]]] = {
        "omnispool": our_cuts,
        "ContentDetector": partial(their_cuts, scenedetect.ContentDetector),
        "AdaptiveDetector": partial(their_cuts, scenedetect.AdaptiveDetector),
    }
    print(f"{label}: {sum(map(len, videos.values()))} changes")
    seconds: dict[str, list[float]] = {name: [] for name in detectors}
    found = {}
    for _ in range(ROUNDS):
        for name, detect in detectors.items():
            took, found[name] = timed(lambda detect=detect: list(map(detect, videos)))
            seconds[name].append(took)
    for name, cuts in found.items():
        right = sum(map(count_matches, cuts, videos.values()))
        wrong, ratio = sum(map(len, cuts)) - right, min(seconds[name]) / min(seconds["omnispool"])
        print(f"  {name}: {right} found, {wrong} false, {ratio:.2f}x our time")


def read_slides(path: Path, video: Video) -> None:
    from omnispool_worker.helper_models.ocr import TextReader

    reader = TextReader(str(fetch_helper_weights(load_helper_entries()["pp-ocr-v6"])))
    shots = [each for each in run(SHOTS, path) if isinstance(each, FoundShot)]
    seconds, texts = timed(lambda: [reader.read(shot.keyframe.jpeg).lines for shot in shots])
    right = sum(
        (Counter(" ".join(lines).split()) & Counter(true.split())).total()
        for lines, true in zip(texts, video.texts, strict=False)
    )
    share = right / len(" ".join(video.texts).split())
    print(f"{len(video.texts)} slides: {len(shots)} shots, {share:.1%} of their words right,")
    print(f"  {seconds / len(shots):.2f} s to read each")


def cpu_seconds(command: DecoderCommand, path: Path) -> float:
    started = time.process_time()
    deque(run(command, path), 0)
    return time.process_time() - started


def beside_sampling(label: str, path: Path) -> None:
    """Samples as Qwen's omni models do, with and without shots."""
    sampling = partial(DecodeScenes, NAME, LIMITS, None, 512 * 512, 1, 2, 60)
    commands = sampling(), sampling(shots=ShotOptions())
    rounds = [[cpu_seconds(command, path) for command in commands] for _ in range(ROUNDS)]
    plain, with_shots = map(min, zip(*rounds, strict=True))
    print(f"{label}: shots add {with_shots / plain - 1:.0%} to the CPU time of sampling")


def repeated(source: Path, seconds: float) -> Path:
    """Writes the video's packets again and again, which takes no encoding."""
    path = source.with_name(f"{seconds}.mp4")
    with av.open(source) as original, av.open(path, "w") as output:
        stream = output.add_stream_from_template(original.streams.video[0])
        ticks, tick = original.streams.video[0].duration, original.streams.video[0].time_base
        for turn in range(int(seconds / (ticks * tick)) + 1):
            original.seek(0)
            for packet in original.demux(video=0):
                if packet.size and (packet.dts + turn * ticks) * tick < seconds:
                    packet.pts, packet.dts = packet.pts + turn * ticks, packet.dts + turn * ticks
                    packet.stream = stream
                    output.mux(packet)
    return path


def cost_of(path: Path) -> tuple[float, float]:
    seconds = cpu_seconds(SHOTS, path)
    # The peak in `getrusage` would be the parent's, which a new program inherits.
    kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds, int(kilobytes) / 1000


def an_hour(source: Path) -> None:
    costs = []
    for minutes in (6, 60):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            costs.append(process.submit(cost_of, repeated(source, 60 * minutes)).result())
        print(f"{minutes} minutes of 1080p: {costs[-1][0]:.0f} s of CPU, {costs[-1][1]:.0f} MB")
    print(f"  {costs[1][0] / costs[0][0]:.1f}x the time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100, help="of the invented videos")
    parser.add_argument("--quick", action="store_true", help="leave the hour out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        film_path, talk_path = Path(folder, "film.mp4"), Path(folder, "talk.mp4")
        film = edited(JOINTS, FULL_HD, seed=options.seed)
        talk = lecture(30, 3, FULL_HD, 25, seed=options.seed)
        film_path.write_bytes(film.data)
        talk_path.write_bytes(talk.data)
        compare("An invented film", {film_path: film.starts[1:]})
        compare("An invented lecture", {talk_path: talk.starts[1:]})
        if real := [p for p in SHARED.glob("video/*") if p.suffix in (".mp4", ".mkv", ".webm")]:
            compare("Real videos", {path: REAL_CUTS.get(path.name, []) for path in real})
        read_slides(talk_path, talk)
        beside_sampling("The film", film_path)
        beside_sampling("The lecture", talk_path)
        if not options.quick:
            an_hour(film_path)


if __name__ == "__main__":
    main()
