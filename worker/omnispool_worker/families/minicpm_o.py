"""MiniCPM-o 2.6 and 4.5: audio, images and video."""

import itertools
import math

from omnispool_worker.engine.configuration import VllmChanges
from omnispool_worker.families.chat import (
    ConversationFamily,
    Detail,
    MediaPlaceholder,
    Prompt,
    Turn,
    chatml_of_turns,
    encoder_frames,
)
from omnispool_worker.media.audio.mixing import SAMPLE_RATE
from omnispool_worker.media.video.canvas import Picture
from omnispool_worker.media.video.scenes import Scene

_SLICE_PIXELS = 448 * 448
_MAX_SLICES = 9
# A start and an end token surround each image slice, each second of audio and each image's number.
_MARKERS = 2


def slice_grid(width: int, height: int) -> tuple[int, int]:
    """Returns the columns and rows that a large image is cut into, besides the overview."""
    ideal = min(math.ceil(width * height / _SLICE_PIXELS), _MAX_SLICES)
    if ideal <= 1:
        return 0, 0
    counts = range(max(2, ideal - 1), min(_MAX_SLICES, ideal + 1) + 1)
    grids = [(n, count // n) for count in counts for n in range(1, count + 1) if count % n == 0]
    return min(grids, key=lambda grid: abs(math.log(width / height) - math.log(grid[0] / grid[1])))


class MiniCpmO(ConversationFamily):
    vllm_changes = VllmChanges(
        patches=("padded_clips", "slice_batches"), cpu_patches=("without_cuda",)
    )
    # A reply to audio opens with <|tts_bos|>, so the model may end it with <|tts_eos|>.
    stop_tokens = (*ConversationFamily.stop_tokens, "<|tts_eos|>")
    # A frame costs the same number of tokens at any size, so these levels of detail fit a long
    # video into the context by lowering the frame rate.
    details = (
        Detail(1, _SLICE_PIXELS, 9 * _SLICE_PIXELS),
        Detail(0.5, _SLICE_PIXELS, 4 * _SLICE_PIXELS),
        Detail(0.25, _SLICE_PIXELS, _SLICE_PIXELS),
    )
    picture_multiple = 14
    # Do not raise the inherited `max_clip_samples` above 30 s. vLLM cuts a longer clip into pieces,
    # and the engine crashes on a batch whose clips have different numbers of pieces.

    def media(self, scenes: list[Scene]) -> list[Prompt]:
        """Puts each picture and clip on a line of its own."""
        of_scenes: list[Prompt] = []
        image_numbers = itertools.count()
        for scene in scenes:
            placeholders: list[MediaPlaceholder] = []
            if scene.kind == "image":
                placeholders += [self._image(page, next(image_numbers)) for page in scene.pictures]
            elif scene.pictures:
                tokens = len(scene.pictures) * (self.model.config.query_num + _MARKERS)
                placeholders.append(
                    MediaPlaceholder("(<video>./</video>)", tokens, [("video", scene.pictures)])
                )
            for clip in self.clips(scene):
                placeholders.append(
                    MediaPlaceholder(
                        "(<audio>./</audio>)", self._audio_tokens(len(clip)), [("audio", clip)]
                    )
                )
            of_scenes.append([part for placeholder in placeholders for part in (placeholder, "\n")])
        return of_scenes

    def conversation(self, turns: list[Turn], system: str | None) -> Prompt:
        media = [p for turn in turns for p in turn.content if isinstance(p, MediaPlaceholder)]
        has_audio = any(kind == "audio" for placeholder in media for kind, _ in placeholder.items)
        return chatml_of_turns(system, turns, self._assistant_start(has_audio))

    def _assistant_start(self, has_audio: bool) -> str:
        # MiniCPM-o's own code opens a reply to audio as if to speak it, even for text output.
        if str(self.model.config.version) == "2.6":
            return "<|spk_bos|><|spk|><|spk_eos|><|tts_bos|>" if has_audio else ""
        return "<think>\n\n</think>\n\n" + ("<|tts_bos|>" if has_audio else "")

    def _audio_tokens(self, samples: int) -> int:
        pool = int(self.model.config.audio_pool_step)
        tokens, per_second = encoder_frames(samples) // pool, encoder_frames(SAMPLE_RATE) // pool
        return tokens + _MARKERS * math.ceil(tokens / per_second)

    def _image(self, picture: Picture, number: int) -> MediaPlaceholder:
        height, width, _ = picture.shape
        columns, rows = slice_grid(width, height)
        tokens = (1 + columns * rows) * (self.model.config.query_num + _MARKERS)
        tokens += max(0, rows - 1) + _MARKERS + len(self.encode(str(number)))
        return MediaPlaceholder("(<image>./</image>)", tokens, [("image", picture)])
