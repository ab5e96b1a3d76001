"""Long recordings in steps, ranges of them, and their text as a stream."""

import argparse
import asyncio
import io
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import av
import numpy as np
import psutil

from benchmarks.corpus import load_clips, read_samples
from benchmarks.timing import median_ms, timed
from omnispool.schemas.jobs import Job
from omnispool_cli.stack.component import Component
from omnispool_worker.media.audio.speech import DecodeSpeech
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.stretches import Splitting, Stretch
from omnispool_worker.media.time_range import TimeRange
from tests.support.cluster import QUICK_SETTINGS, Cluster, start_cluster
from tests.support.decoding import LIMITS
from tests.support.media import RATE, Muxer, speech, wav

SETTINGS = {"OMNISPOOL_CATALOGUE": QUICK_SETTINGS["OMNISPOOL_CATALOGUE"]}
HOUR = 3600
_CODECS = {"mp4": "aac", "mp3": "libmp3lame"}
_BITS_A_SECOND = 32_000


def _talk(clips: Path | None) -> np.ndarray:
    """Some minutes of speech in which no sentence comes twice, if there are clips."""
    found = load_clips(clips) if clips else []
    return np.concatenate([read_samples(clip.path) for clip in found] or [speech()])


def _looped(container: str, sound: np.ndarray, seconds: float) -> bytes:
    """Encodes the sound once, and repeats its packets."""
    muxer = Muxer(container)
    muxer.audio(_CODECS[container], sound).bit_rate = _BITS_A_SECOND
    with (
        av.open(io.BytesIO(muxer.finish())) as source,
        av.open(file := io.BytesIO(), "w", container) as output,
    ):
        packets = [packet for packet in source.demux() if packet.size][:-1]
        stream = output.add_stream_from_template(source.streams.audio[0])
        length, time_base = packets[1].duration, packets[1].time_base
        for index in range(round(seconds / (length * time_base))):
            packet = av.Packet(bytes(packets[index % len(packets)]))
            packet.stream, packet.time_base, packet.duration = stream, time_base, length
            packet.pts = packet.dts = index * length
            output.mux(packet)
    return file.getvalue()


def _run(cluster: Cluster, uri: str, **fields: object) -> Job:
    job = cluster.client.wait(cluster.client.submit(uri, **fields).id)
    if not job.result:
        raise SystemExit(f"A job failed: {job.error}")
    return job


@contextmanager
def _workers(cluster: Cluster, count: int, delay: float, **settings: object) -> Iterator[None]:
    def worker() -> Component:
        return cluster.worker(module="benchmarks.instant_worker", bench_delay=delay, **settings)

    with cluster.running(*(worker() for _ in range(count))):
        yield


def scaling(cluster: Cluster, talk: np.ndarray, delay: float) -> None:
    uri = cluster.put("two-hours.mp4", _looped("mp4", talk, 2 * HOUR))
    seconds = []
    for count, split in [(1, "never"), (1, "auto"), (4, "auto")]:
        with _workers(cluster, count, delay, split=split):
            psutil.cpu_percent()
            took, job = timed(partial(_run, cluster, uri))
            busy = psutil.cpu_percent()
        steps = [e for e in cluster.client.events(job.id) if e.type == "step_succeeded"]
        seconds.append(took)
        print(
            f"Two hours, {count} worker(s), {len(steps)} steps: {took:.1f} s, "
            f"{job.result.usage.engine_requests} windows, the cores {busy:.0f}% busy",
            flush=True,
        )
    whole, one, four = seconds
    print(f"  Split against whole: {one / whole:.3f}x. Four against one: {four / one:.3f}x")


def _decode(data: bytes, **options: object) -> tuple[list[object], float, int]:
    """Returns a decoder's messages, its CPU time and the bytes that it read."""
    reads = []

    def fetch(offset: int, length: int) -> bytes:
        reads.append(length)
        return data[offset : offset + length]

    command, started = DecodeSpeech(MediaName("it"), LIMITS, **options), time.process_time()
    messages = list(filter(None, command.run(BlockFile(len(data), fetch))))
    return messages, time.process_time() - started, sum(reads)


def position(talk: np.ndarray) -> None:
    for container in _CODECS:
        data = _looped(container, talk, 10 * HOUR)
        stretches, planning, _ = _decode(data, splitting=Splitting(120, 4, 480))
        costs = []
        for hour in (1, 5, 9):
            stretch: Stretch = next(each for each in stretches if each.wanted.start > hour * HOUR)
            start = stretch.wanted.start
            runs = [
                _decode(data, wanted=TimeRange(start, start + 120, stretch.wanted.entry))
                for _ in range(5)
            ]
            costs.append(f"{median(run[1] for run in runs):.2f} s and {runs[0][2] / 1e6:.1f} MB")
        print(f"Ten hours of {container}: {len(stretches)} steps planned in {planning:.1f} s")
        print(f"  Two minutes of a step in hours 2, 6 and 10: {', '.join(costs)}", flush=True)


def last_minute(talk: np.ndarray) -> None:
    data = _looped("mp4", talk, 2 * HOUR)
    *_, size = _decode(data, wanted=TimeRange(2 * HOUR - 60), splitting=Splitting(120, 4, 480))
    print(f"The last minute of a 2 h MP4 of {len(data) / 1e6:.0f} MB: {size / len(data):.1%} read")


def first_text(cluster: Cluster, talk: np.ndarray) -> None:
    def until_text(uri: str) -> float:
        started = time.perf_counter()
        job = cluster.client.submit(uri, model="whisper-base")
        next(cluster.client.stream(job.id))
        took = time.perf_counter() - started
        if not cluster.client.get(job.id).ended:
            cluster.client.cancel(job.id)
        time.sleep(4)  # for the engine to empty
        return took

    uris = {
        "30 s": cluster.put("clip.wav", wav(np.resize(talk, 30 * RATE))),
        "half an hour, whole": cluster.put("whole.mp4", _looped("mp4", talk, HOUR / 2)),
        "two hours, split": cluster.put("split.mp4", _looped("mp4", talk, 2 * HOUR)),
    }
    with cluster.running(cluster.worker("whisper-base", module=None)):
        rounds = [[until_text(uri) for uri in uris.values()] for _ in range(6)][1:]
    for name, seconds in zip(uris, np.transpose(rounds), strict=True):
        ratio = np.median(seconds / np.transpose(rounds)[0])
        print(f"First text of {name} on whisper-base: {np.median(seconds):.2f} s, {ratio:.2f}x")


def open_streams(cluster: Cluster, talk: np.ndarray, delay: float, count: int = 500) -> None:
    long = cluster.put("hour.mp4", _looped("mp4", talk, HOUR))

    def submit() -> str:
        return cluster.client.submit(long, model="unhosted").id

    async def read_all(reader: asyncio.StreamReader) -> None:
        while await reader.read(1 << 16):
            pass

    async def with_streams(ids: list[str]) -> float:
        connections = []
        for job_id in ids:
            reader, writer = await asyncio.open_connection(*cluster.url.split("//")[1].split(":"))
            head = f"GET /v1/jobs/{job_id}/stream HTTP/1.1\r\nHost: a\r\n"
            writer.write(f"{head}Authorization: Bearer {cluster.key}\r\n\r\n".encode())
            await reader.readuntil(b"event: progress")
            connections.append((asyncio.create_task(read_all(reader)), writer))
        took = await asyncio.to_thread(sustained_ms)
        assert not any(reading.done() for reading, _ in connections)
        for _, writer in connections:
            writer.close()
        return took

    def sustained_ms() -> float:
        """Over long enough for every stream to be sent text and a keep-alive."""
        deadline, times = time.monotonic() + 12, []
        while time.monotonic() < deadline:
            times.append(median_ms(submit))
        return float(np.mean(times))

    with _workers(cluster, 1, delay, split="never"):
        running = [cluster.client.submit(long).id for _ in range(5)]
        idle = sustained_ms()
        ids = [submit() for _ in range(count // 2)] + running * (count // 2 // len(running))
        busy = asyncio.run(with_streams(ids))
    print(f"{count} streams: submitting takes {busy:.1f} ms against {idle:.1f}, {busy / idle:.2f}x")
    cluster.sql("DELETE FROM jobs WHERE finished_at IS NULL")


def main() -> None:
    measures = {
        "scaling": lambda: scaling(cluster, talk, options.delay),
        "position": lambda: position(talk),
        "range": lambda: last_minute(talk),
        "first-text": lambda: first_text(cluster, talk),
        "streams": lambda: open_streams(cluster, talk, options.delay),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--delay", type=float, default=6, help="of the scripted engines")
    parser.add_argument("--clips", type=Path, help="FLAC files; without any, speech is generated")
    options = parser.parse_args()
    talk = _talk(options.clips)
    with (
        tempfile.TemporaryDirectory() as path,
        start_cluster(Path(path), settings=SETTINGS) as cluster,
    ):
        cluster.start(cluster.scheduler())
        for name in options.only:
            measures[name]()


if __name__ == "__main__":
    main()
