"""SmolVLM2: images, and a video as frames labelled with their times. It hears nothing."""

from datetime import timedelta
from typing import Any, ClassVar

from num2words import num2words

from omnispool_worker.families.chat import (
    ConversationFamily,
    Detail,
    MediaPlaceholder,
    Prompt,
    Turn,
)
from omnispool_worker.media.video.canvas import Picture
from omnispool_worker.media.video.scenes import Scene

_PIXELS = 512 * 512
_MARKERS = "<fake_token_around_image><global-img><fake_token_around_image>"


class SmolVlm(ConversationFamily):
    engine_arguments: ClassVar[dict[str, Any]] = ConversationFamily.engine_arguments | {
        "mm_processor_kwargs": {"do_image_splitting": False}
    }
    stop_tokens = ("<end_of_utterance>",)
    details = tuple(Detail(rate, _PIXELS, _PIXELS) for rate in (1, 0.5, 0.25))

    def media(self, scenes: list[Scene]) -> list[Prompt]:
        """Gives an image's pages as they are, and a video as timed frames."""
        return [
            [*map(self._placeholder, scene.pictures)]
            if scene.kind == "image"
            else self._video(scene)
            for scene in scenes
        ]

    def conversation(self, turns: list[Turn], system: str | None) -> Prompt:
        """Follows SmolVLM2's chat template, which has no space before an image."""
        opening = f"<|im_start|>System: {system}<end_of_utterance>\n" if system else "<|im_start|>"
        prompt: Prompt = [opening]
        for role, content, _ in turns:
            space = "" if content and isinstance(content[0], MediaPlaceholder) else " "
            prompt += [f"{role.capitalize()}:{space}", *content, "<end_of_utterance>\n"]
        return [*prompt, "Assistant:"]

    def _video(self, scene: Scene) -> Prompt:
        # The model was trained on exactly this wording.
        count, length = (
            num2words(len(scene.pictures)),
            timedelta(seconds=int(scene.end - scene.start)),
        )
        parts: Prompt = [
            f"You are provided the following series of {count} frames from a {length} [H:MM:SS] "
            "video.\n"
        ]
        for index, picture in enumerate(scene.pictures):
            minutes, seconds = divmod(int(index / scene.per_second), 60)
            parts += [f"\nFrame from {minutes:02}:{seconds:02}:", self._placeholder(picture)]
        return [*parts, "\n\n"]

    def _placeholder(self, picture: Picture) -> MediaPlaceholder:
        vision = self.model.config.vision_config
        side = vision.image_size // vision.patch_size
        tokens = side**2 // self.model.config.scale_factor**2 + len(self.encode(_MARKERS))
        return MediaPlaceholder("<image>", tokens, [("image", picture)])
