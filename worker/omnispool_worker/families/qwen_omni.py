"""Qwen2.5-Omni: audio, images, video, and a video interleaved with its own sound."""

from typing import Any, ClassVar, NamedTuple

from omnispool_worker.engine.configuration import VllmChanges
from omnispool_worker.families.chat import (
    ConversationFamily,
    Detail,
    MediaPlaceholder,
    Prompt,
    Turn,
    chatml_of_turns,
)
from omnispool_worker.families.qwen2_audio import DEFAULT_SYSTEM, audio_tokens
from omnispool_worker.media.audio.mixing import SAMPLE_RATE
from omnispool_worker.media.video.canvas import Picture
from omnispool_worker.media.video.scenes import Scene

_TOKEN_SIDE = 28
# Video is always sampled at this rate: at any other, vLLM silently misaligns sound and picture.
FRAMES_A_SECOND = 2
# Each pair is a level of detail, finest first: (most tokens per video frame, most per image).
_PICTURE_TOKENS = ((768, 1280), (384, 1024), (192, 512), (96, 128))


class Markers(NamedTuple):
    audio: str
    image: str
    video: str
    around_audio: tuple[str, str]
    around_pictures: tuple[str, str]


def details_for(token_side: int) -> tuple[Detail, ...]:
    pixels = token_side**2
    return tuple(Detail(FRAMES_A_SECOND, a * pixels, b * pixels) for a, b in _PICTURE_TOKENS)


def pixel_limits_for(token_side: int) -> dict[str, int]:
    """Returns limits within which the processor resizes no picture, so that our counts hold."""
    return {"min_pixels": token_side**2, "max_pixels": details_for(token_side)[0].image_pixels}


class QwenOmni(ConversationFamily):
    engine_arguments: ClassVar[dict[str, Any]] = ConversationFamily.engine_arguments | {
        "mm_processor_kwargs": pixel_limits_for(_TOKEN_SIDE),
    }
    vllm_changes = VllmChanges(
        patches=("omni_positions",),
        # The prefix cache identifies an interleaved video by its pictures and not always by its
        # sound, so a job could be answered from another job's sound.
        fixed_arguments={"enable_prefix_caching": False},
    )
    # These are the system prompts of Qwen's own examples.
    system_prompts: ClassVar[dict[str, str]] = {
        "transcribe": "You are a speech recognition model.",
        "translate": "You are a speech translation model.",
    }
    details = details_for(_TOKEN_SIDE)
    picture_multiple = _TOKEN_SIDE
    max_clip_samples = 300 * SAMPLE_RATE
    markers: ClassVar[Markers] = Markers(
        audio="<|AUDIO|>",
        image="<|IMAGE|>",
        video="<|VIDEO|>",
        around_audio=("<|audio_bos|>", "<|audio_eos|>"),
        around_pictures=("<|vision_bos|>", "<|vision_eos|>"),
    )

    def audio_tokens(self, samples: int) -> int:
        return audio_tokens(samples)

    def conversation(self, turns: list[Turn], system: str | None) -> Prompt:
        return chatml_of_turns(system or DEFAULT_SYSTEM, turns)

    def media(self, scenes: list[Scene]) -> list[Prompt]:
        """Puts each scene's pictures before its sound. A lone video is interleaved with it."""
        # vLLM can interleave sound with video only if every video has exactly one audio clip, so
        # interleaving is used only for a prompt with one video and one clip.
        timed = [scene for scene in scenes if scene.kind != "image"]
        of_scenes: list[Prompt] = [[] for _ in scenes]
        markers = self.markers
        for scene, parts in zip(scenes, of_scenes, strict=True):
            clips = self.clips(scene)
            for media in self._pictures(scene):
                if len(timed) == len(clips) == 1:
                    tokens = media.tokens + self.audio_tokens(len(clips[0])) + 2  # and two markers
                    items = [*media.items, ("audio", clips.pop())]
                    media = MediaPlaceholder(
                        media.placeholder, tokens, items, {"use_audio_in_video": True}
                    )
                parts += _between(markers.around_pictures, media)
            for clip in clips:
                tokens = self.audio_tokens(len(clip))
                media = MediaPlaceholder(markers.audio, tokens, [("audio", clip)])
                parts += _between(markers.around_audio, media)
        return of_scenes

    def _pictures(self, scene: Scene) -> list[MediaPlaceholder]:
        if scene.kind != "video":
            return [
                MediaPlaceholder(self.markers.image, self._tokens(page), [("image", page)])
                for page in scene.pictures
            ]
        # The model takes frames in pairs, so an odd last frame is repeated.
        frames = scene.pictures + scene.pictures[-1:] * (len(scene.pictures) % 2)
        tokens = self._tokens(frames[0]) * len(frames) // 2
        return [MediaPlaceholder(self.markers.video, tokens, [("video", frames)])]

    def _tokens(self, picture: Picture) -> int:
        height, width, _ = picture.shape
        return int(height * width // self.picture_multiple**2)


def _between(markers: tuple[str, str], media: MediaPlaceholder) -> Prompt:
    return [markers[0], media, markers[1]]
