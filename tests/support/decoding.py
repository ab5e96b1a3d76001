"""The media layer, run in this process on bytes."""

from dataclasses import dataclass

import numpy as np

from omnispool.schemas.results import InputSummary
from omnispool_worker.media.audio.downmix import Downmixer
from omnispool_worker.media.audio.reader import AudioReader
from omnispool_worker.media.audio.speech import DecodeSpeech
from omnispool_worker.media.container import Media, MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.time_range import WHOLE_FILE
from omnispool_worker.media.video.reader import VideoReader

LIMITS = MediaLimits(max_seconds=86_400, max_frame_pixels=8192 * 4320)


def as_file(data):
    return BlockFile(len(data), lambda offset, length: data[offset : offset + length])


def open_media(data, limits=LIMITS, wanted=WHOLE_FILE):
    file = data if isinstance(data, BlockFile) else as_file(data)
    return Media(file, MediaName("it"), limits, wanted)


def decode_audio(data, limits=LIMITS, wanted=WHOLE_FILE):
    """Mono samples, and the warnings by code."""
    media = open_media(data, limits, wanted)
    blocks = AudioReader(media, media.audio_tracks(None)[0]).blocks()
    downmixer = Downmixer()
    samples = np.concatenate([downmixer.mix(block) for block in blocks])
    downmixer.report(media)
    return samples, {n.code: n.message for n in media.notices}


def decode_pictures(data, per_second=2, max_pixels=1 << 20, multiple=1, limits=LIMITS):
    return list(VideoReader(open_media(data, limits), max_pixels, multiple).pictures(per_second))


@dataclass
class Speech:
    windows: list
    summary: InputSummary
    warnings: set


def decode_speech(data, limits=LIMITS, extension="", **options):
    command = DecodeSpeech(MediaName("it", extension), limits, **options)
    *windows, end = filter(None, command.run(as_file(data)))
    return Speech(windows, end.summary, {notice.code for notice in end.notices})


def pitch(samples):
    return round(np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples))


class BytesSource:
    def __init__(self, data):
        self.data, self.size = data, len(data)

    async def read(self, offset, length):
        return self.data[offset : offset + length]
