"""Image files that tests make with Pillow, and what a model is shown of them."""

import io
from dataclasses import dataclass

import numpy as np
import pillow_heif
from PIL import Image

from omnispool.schemas.results import InputSummary
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.time_range import WHOLE_FILE
from omnispool_worker.media.video.scenes import DecodeScenes, InspectMedia, MediaInfo, Scene
from tests.support.decoding import LIMITS, as_file

pillow_heif.register_heif_opener()


def saved(image_format, first, *later, **options):
    """A file of these pages or frames, each an array or an image."""
    first, *later = (
        Image.fromarray(p) if isinstance(p, np.ndarray) else p for p in (first, *later)
    )
    options |= {"save_all": True, "append_images": later} if later else {}
    first.save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


@dataclass
class Shown:
    info: MediaInfo
    scenes: list[Scene]
    summary: InputSummary
    warnings: dict[str, str]

    @property
    def pictures(self):
        return [picture for scene in self.scenes for picture in scene.pictures]

    @property
    def picture(self):
        (picture,) = self.pictures
        return picture.astype(int)

    @property
    def shades(self):
        """Each picture's brightness, in steps of 50."""
        return [round(picture.mean() / 50) for picture in self.pictures]


def shown(data, limits=LIMITS, wanted=WHOLE_FILE, max_pixels=1 << 20, max_seconds=60, **options):
    """Runs both of a question's decoder commands, at two pictures a second."""
    name = MediaName("it")
    (info,) = filter(None, InspectMedia(name, limits, None, True, 300, wanted).run(as_file(data)))
    command = DecodeScenes(
        name, limits, None, max_pixels, 1, 2, max_seconds, wanted=wanted, **options
    )
    *scenes, report = filter(None, command.run(as_file(data)))
    return Shown(info, scenes, report.summary, {n.code: n.message for n in report.notices})
