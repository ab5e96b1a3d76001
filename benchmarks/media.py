"""The speed of decoding, and how its time and memory grow with the length of the media."""

import io
import multiprocessing
import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import numpy as np
import soxr

from benchmarks.timing import timed
from omnispool_worker.media.audio.speech import DecodeSpeech
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder import pool
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.decoder.messages import DecoderCommand, DecodingReport
from omnispool_worker.media.video.scenes import DecodeScenes
from tests.support.decoding import LIMITS
from tests.support.media import RATE, Muxer, encode, speech

_LOOP_SECONDS = 10
_SPEECH = DecodeSpeech(MediaName("it"), LIMITS)
_PICTURES = DecodeScenes(MediaName("it"), LIMITS, None, 448 * 252, 1, per_second=2, max_seconds=15)


def _looped(piece: bytes, seconds: int, path: Path) -> Path:
    with av.open(io.BytesIO(piece)) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams[0])
        packets = [
            (bytes(p), p.pts, p.dts, p.duration, p.is_keyframe) for p in source.demux() if p.size
        ]
        time_base, length = source.streams[0].time_base, sum(packet[3] for packet in packets)
        for turn in range(round(seconds / (length * time_base))):
            for data, pts, dts, duration, is_keyframe in packets:
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, time_base, is_keyframe
                packet.pts, packet.dts, packet.duration = (
                    pts + turn * length,
                    dts + turn * length,
                    duration,
                )
                output.mux(packet)
    return path


def _footage() -> bytes:
    """Returns a drifting texture in 1080p at 30 frames a second, with x264's default settings."""
    texture = (
        np.random.default_rng(0).integers(0, 256, (200, 400, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    )
    muxer = Muxer("mp4")
    frames = [(n / 30, texture[n : n + 1080, 3 * n : 3 * n + 1920]) for n in range(90)]
    muxer.video("libx264", frames, rate=30).bit_rate = 5_000_000
    return muxer.finish()


def _decode(command: DecoderCommand, path: Path) -> tuple[float, float, float, float]:
    """Returns the seconds of media, of wall time and of CPU time, and the peak memory in MB."""
    with path.open("rb") as file:

        def fetch(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        cpu = time.process_time()
        messages = command.run(BlockFile(path.stat().st_size, fetch))
        seconds, end = timed(lambda: next(m for m in messages if isinstance(m, DecodingReport)))
    # The peak is read from /proc, since that of getrusage is inherited from the parent process.
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000
    return end.summary.duration, seconds, time.process_time() - cpu, peak


def _growth(label: str, command: DecoderCommand, paths: list[Path]) -> float:
    runs = []
    for path in paths:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            runs.append(pool.submit(_decode, command, path).result())
        media, seconds, cpu, peak = runs[-1]
        print(
            f"{label}, {media / 60:.0f} min: {seconds:.1f} s, {media / cpu:.0f}x real time a "
            f"core, {peak:.0f} MB"
        )
    _, clock, cpu, peak = (long / short for short, long in zip(*runs, strict=True))
    print(f"  ten times as long: {clock:.1f}x the time, {cpu:.1f}x the CPU, {peak:.2f}x the memory")
    return runs[0][1]


def main() -> None:
    os.environ.update(pool.ENVIRONMENT)  # for the processes that are measured
    with tempfile.TemporaryDirectory() as name:
        talk = soxr.resample(np.resize(speech(), _LOOP_SECONDS * RATE), RATE, 44_100)
        mp3 = encode("mp3", "libmp3lame", talk, rate=44_100)
        _growth(
            "44.1 kHz MP3",
            _SPEECH,
            [_looped(mp3, s, Path(name, f"{s}.mp3")) for s in (3600, 36_000)],
        )
        footage = _footage()
        videos = [_looped(footage, s, Path(name, f"{s}.mp4")) for s in (60, 600)]
        ours = _growth("1080p H.264", _PICTURES, videos)
        if not shutil.which("ffmpeg"):
            print("There is no ffmpeg command to compare with.")
            return
        sampling = ["-vf", "fps=2,scale=448:252:flags=area", "-pix_fmt", "rgb24", "-f", "null", "-"]
        theirs, _ = timed(
            lambda: subprocess.run(
                ["ffmpeg", "-v", "error", "-i", videos[0], *sampling], check=True
            )
        )
        print(
            f"  the ffmpeg command on 1 min: {theirs:.1f} s; ours is {theirs / ours:.2f}x its speed"
        )


if __name__ == "__main__":
    main()
