"""Qwen2.5-Omni: audio, images, video, and a video interleaved with its own sound."""

from typing import Any, ClassVar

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
_TOKEN_PIXELS = _TOKEN_SIDE**2


def _detail(frame_tokens: int, image_tokens: int) -> Detail:
    # Always 2 frames a second: at any other rate vLLM silently misaligns sound and picture.
    return Detail(2, frame_tokens * _TOKEN_PIXELS, image_tokens * _TOKEN_PIXELS)


class QwenOmni(ConversationFamily):
    engine_arguments: ClassVar[dict[str, Any]] = ConversationFamily.engine_arguments | {
        # The processor resizes no picture within these limits, so our token counts hold.
        "mm_processor_kwargs": {"min_pixels": _TOKEN_PIXELS, "max_pixels": 1280 * _TOKEN_PIXELS},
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
    details = (_detail(768, 1280), _detail(384, 1024), _detail(192, 512), _detail(96, 128))
    picture_multiple = _TOKEN_SIDE
    max_clip_samples = 300 * SAMPLE_RATE

    def conversation(self, turns: list[Turn], system: str | None) -> Prompt:
        return chatml_of_turns(system or DEFAULT_SYSTEM, turns)

    def media(self, scenes: list[Scene]) -> list[Prompt]:
        """Puts each scene's pictures before its sound. A lone video is interleaved with it."""
        # vLLM interleaves only where audio and video items pair off, so only for one of each.
        timed = [scene for scene in scenes if scene.kind != "image"]
        of_scenes: list[Prompt] = [[] for _ in scenes]
        for scene, parts in zip(scenes, of_scenes, strict=True):
            clips = self.clips(scene)
            for media in self._pictures(scene):
                if len(timed) == len(clips) == 1:
                    tokens = media.tokens + audio_tokens(len(clips[0])) + 2  # with its two markers
                    items = [*media.items, ("audio", clips.pop())]
                    media = MediaPlaceholder(
                        media.placeholder, tokens, items, {"use_audio_in_video": True}
                    )
                parts += ["<|vision_bos|>", media, "<|vision_eos|>"]
            for clip in clips:
                media = MediaPlaceholder("<|AUDIO|>", audio_tokens(len(clip)), [("audio", clip)])
                parts += ["<|audio_bos|>", media, "<|audio_eos|>"]
        return of_scenes

    def _pictures(self, scene: Scene) -> list[MediaPlaceholder]:
        if scene.kind != "video":
            return [
                MediaPlaceholder("<|IMAGE|>", _tokens(page), [("image", page)])
                for page in scene.pictures
            ]
        # The model takes frames in pairs, so an odd last frame is repeated.
        frames = scene.pictures + scene.pictures[-1:] * (len(scene.pictures) % 2)
        tokens = _tokens(frames[0]) * len(frames) // 2
        return [MediaPlaceholder("<|VIDEO|>", tokens, [("video", frames)])]


def _tokens(picture: Picture) -> int:
    height, width, _ = picture.shape
    return int(height * width // _TOKEN_PIXELS)
