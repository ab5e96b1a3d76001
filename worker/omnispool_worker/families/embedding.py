"""Embedding models: sentence-transformers for text, and SigLIP for text and pictures."""

import math
from typing import Any, ClassVar

from PIL import Image

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.families.base import Family, Transcription
from omnispool_worker.media.audio.mixing import Samples
from omnispool_worker.media.video.canvas import Picture


class Embedding(Family):
    engine_arguments: ClassVar[dict[str, Any]] = {"runner": "pooling"}

    @property
    def picture_pixels(self) -> int:
        """The size to decode a picture at: enough that the model's own scaling only shrinks it."""
        return int(2 * self.model.config.vision_config.image_size) ** 2

    def weights_name(self, model: str, vector: list[float]) -> str:
        """Identifies the weights, since only vectors from the same weights can be compared."""
        return f"{model} {self.model.revision} {len(vector)}"

    def of_text(self, text: str) -> EngineRequest:
        config, padding, most = self.model.config, "do_not_pad", self.model.context_tokens
        # SigLIP takes the vector from a text's last position, and was trained with full padding.
        if config.model_type.startswith("siglip"):
            padding, most = "max_length", config.text_config.max_position_embeddings
        tokens = self.model.tokenizer(text, padding=padding, truncation=True, max_length=most)
        return EngineRequest({"prompt_token_ids": tokens["input_ids"]}, 0, pools=True)

    def of_picture(self, picture: Picture) -> EngineRequest:
        prompt = {"prompt": "", "multi_modal_data": {"image": Image.fromarray(picture)}}
        return EngineRequest(prompt, 0, pools=True)

    def vector_of(self, completion: Completion) -> list[float]:
        """Returns the vector scaled to unit length, so that a dot product gives the cosine."""
        length = math.hypot(*completion.vector)
        if not 0 < length < math.inf:
            raise PermanentFault(Code.INVALID_OUTPUT, "The model's vector is not finite numbers.")
        return [round(value / length, 6) for value in completion.vector]

    def transcription(self, audio: Samples, spec: JobSpec, language: str | None) -> EngineRequest:
        raise PermanentFault(Code.UNSUPPORTED_TASK, f"{spec.model} only embeds.")

    def read_transcription(self, completion: Completion) -> Transcription:
        return Transcription([])
