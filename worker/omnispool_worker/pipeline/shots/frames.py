"""Decoding a stored keyframe or still for a model."""

from contextlib import aclosing

from omnispool_worker.media.container import MediaName
from omnispool_worker.media.video.canvas import Picture
from omnispool_worker.media.video.scenes import DecodeScenes, Scene
from omnispool_worker.pipeline.attempt import Attempt

_NAME = MediaName("a frame of the video", "jpg")


async def decode_frame(attempt: Attempt, uri: str, max_pixels: int, multiple: int = 1) -> Picture:
    """Decodes a stored frame in an isolated decoder.

    A decoder wrote the file, so it is trusted no more than a user's upload.
    """
    command = DecodeScenes(_NAME, attempt.limits, None, max_pixels, multiple, 1, 1)
    source = await attempt.pictures.open(uri)
    async with aclosing(attempt.budgets.decode(command, source)) as messages:
        (scene,) = [message async for message in messages if isinstance(message, Scene)]
    return scene.pictures[0]
