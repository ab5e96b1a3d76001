"""The model families. Each builds one architecture's prompts and reads its output."""

from omnispool_worker.families.base import Family
from omnispool_worker.families.embedding import Embedding
from omnispool_worker.families.minicpm_o import MiniCpmO
from omnispool_worker.families.parakeet import Parakeet
from omnispool_worker.families.qwen2_audio import Qwen2Audio
from omnispool_worker.families.qwen3_omni import Qwen3Omni
from omnispool_worker.families.qwen_omni import QwenOmni
from omnispool_worker.families.smolvlm import SmolVlm
from omnispool_worker.families.speech import Speech
from omnispool_worker.families.text import Text
from omnispool_worker.families.whisper import Whisper

FAMILIES: dict[str, type[Family]] = {
    "whisper": Whisper,
    "parakeet": Parakeet,
    "speech": Speech,
    "qwen_omni": QwenOmni,
    "qwen3_omni": Qwen3Omni,
    "qwen2_audio": Qwen2Audio,
    "minicpm_o": MiniCpmO,
    "smolvlm": SmolVlm,
    "text": Text,
    "embedding": Embedding,
}
