"""Makes a voiceprint of each speaker, from the embeddings of clips that diarization has made."""

import base64
from collections.abc import Sequence

import numpy as np

from omnispool.ingestions.spec import digest_of
from omnispool.models.catalogue import HelperEntry
from omnispool.schemas.results import Turn
from omnispool.voiceprints import Voiceprint
from omnispool_worker.helper_models.messages import HELPER_MESSAGES, WindowVoices
from omnispool_worker.media.audio.mixing import FRAME_SECONDS

# A clip adds to a speaker's voiceprint only if at least this share of it lies in their turns.
_LEAST_SHARE_IN_TURNS = 0.8


def name_of_model(entry: HelperEntry) -> str:
    """Returns the model's name with a digest of where its weights come from.

    The digest tells apart different weights with one name, without revealing a folder's path.
    """
    return f"{entry.name} {digest_of(entry.weights, entry.file, entry.revision).hex[:8]}"


def voiceprints_of(
    windows: Sequence[str], turns: Sequence[Turn], entry: HelperEntry
) -> dict[str, Voiceprint]:
    """Returns a voiceprint for each speaker who has a clip.

    Each of `windows` is an encoded `WindowVoices` in Base64, as a checkpoint stores it.
    """
    names = list(dict.fromkeys(turn.speaker for turn in turns))
    speaker_at = np.full(round(max((t.end for t in turns), default=0) / FRAME_SECONDS) + 1, -1)
    for turn in turns:
        frames = slice(round(turn.start / FRAME_SECONDS), round(turn.end / FRAME_SECONDS))
        speaker_at[frames] = names.index(turn.speaker)
    found: dict[str, Voiceprint] = {}
    model = name_of_model(entry)
    for encoded in windows:
        window: WindowVoices = HELPER_MESSAGES.decode(base64.b64decode(encoded))
        of_frames = speaker_at[np.minimum(window.sources, len(speaker_at) - 1)]
        for clip, wideband in enumerate(window.embeddings):
            speakers, counts = np.unique(
                of_frames[window.clip_of_frame == clip], return_counts=True
            )
            speaker, seconds = speakers[counts.argmax()], float(counts.sum()) * FRAME_SECONDS
            if speaker < 0 or counts.max() < _LEAST_SHARE_IN_TURNS * counts.sum():
                continue
            of_clip = Voiceprint(
                model=model,
                seconds=seconds,
                wideband=(seconds * wideband).tolist(),
                narrowband=(seconds * window.narrowband_embeddings[clip]).tolist(),
                narrowband_seconds=seconds * bool(window.is_narrowband[clip]),
            )
            name = names[speaker]
            found[name] = found[name] + of_clip if name in found else of_clip
    return found
