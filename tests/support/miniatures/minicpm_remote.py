"""Stands in for the code in MiniCPM-o's repository: the least that vLLM's own classes call.

It is copied into the miniature's folder and loaded from there as remote code. The classes have the
published names, since vLLM chooses by name between the repository's classes and its own.
"""

import numpy as np
import torch
from PIL import Image
from transformers import (
    BaseImageProcessor,
    MiniCPMV4_6ImageProcessor,
    ProcessorMixin,
    Qwen2Config,
    Qwen2Tokenizer,
    SiglipVisionConfig,
    WhisperConfig,
    WhisperFeatureExtractor,
)

MARKERS = {
    "im_start": "<image>",
    "im_end": "</image>",
    "slice_start": "<slice>",
    "slice_end": "</slice>",
    "audio_start": "<|audio_start|>",
    "audio_end": "<|audio_end|>",
    "spk_start": "<|spk_bos|>",
    "spk_end": "<|spk_eos|>",
}
PATCH = 14
QUERIES = 64


class MiniCPMOConfig(Qwen2Config):
    model_type = "minicpmo"

    def __init__(self, vision_config=None, audio_config=None, **fields):
        super().__init__(**fields)
        self.vision_config = SiglipVisionConfig(**vision_config or {})
        self.audio_config = WhisperConfig(**audio_config or {})


class MiniCPMOTokenizerFast(Qwen2Tokenizer):
    pass


for _name, _token in MARKERS.items():
    setattr(MiniCPMOTokenizerFast, _name, _token)
    _id = property(lambda self, token=_token: self.convert_tokens_to_ids(token))
    setattr(MiniCPMOTokenizerFast, f"{_name}_id", _id)


class MiniCPMVImageProcessor(BaseImageProcessor):
    max_slice_nums = 9
    image_feature_size = QUERIES

    def get_sliced_grid(self, image_size, max_slice_nums=None):
        # From transformers' port of a sibling model, so that ours is checked against another's.
        width, height = map(int, image_size)
        most = max_slice_nums or self.max_slice_nums
        grid = MiniCPMV4_6ImageProcessor.get_sliced_grid(self, (height, width), most, 448)
        return grid and grid[::-1]

    def get_slice_image_placeholder(
        self, image_size, image_idx=0, max_slice_nums=None, use_image_id=True
    ):
        columns, rows = self.get_sliced_grid(image_size, max_slice_nums) or (0, 0)
        filler = "<unk>" * QUERIES
        number = f"<image_id>{image_idx}</image_id>" if use_image_id else ""
        return f"{number}<image>{filler}</image>" + "\n".join(
            [f"<slice>{filler}</slice>" * columns] * rows
        )

    def __call__(self, images, max_slice_nums=None, **_):
        batch = {"pixel_values": [], "image_sizes": [], "tgt_sizes": []}
        for group in images:
            pictures = [
                p if isinstance(p, Image.Image) else Image.fromarray(np.asarray(p)) for p in group
            ]
            slices = []
            for picture in pictures:
                columns, rows = self.get_sliced_grid(picture.size, max_slice_nums) or (0, 0)
                row_of_patches = np.asarray(picture.resize((4 * PATCH, PATCH)), "f4") / 127.5 - 1
                slices += [torch.tensor(row_of_patches).permute(2, 0, 1)] * (1 + columns * rows)
            batch["pixel_values"].append(slices)
            batch["image_sizes"].append(torch.tensor([picture.size for picture in pictures]))
            batch["tgt_sizes"].append(torch.tensor([[2, 2]] * len(slices)))
        return batch


class MiniCPMAAudioProcessor(WhisperFeatureExtractor):
    """Only version 4.5 has this."""


class MiniCPMOProcessor(ProcessorMixin):
    """As in version 4.5, which has no `feature_extractor` for vLLM to read.

    vLLM takes its own class instead, because the configuration has a `processor_class`.
    """

    def __init__(self, image_processor=None, audio_processor=None, tokenizer=None):
        super().__init__(image_processor, audio_processor, tokenizer)
