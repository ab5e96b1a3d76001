"""Choosing which waiting windows go through the model together."""

from dataclasses import dataclass

from omnispool.errors import SetupError
from omnispool.models.catalogue import ModelEntry
from omnispool_worker.engine.configuration import own_arguments
from omnispool_worker.engine.parakeet.messages import Transcribe

_FEATURES_A_SECOND = 100


@dataclass(frozen=True)
class Limits:
    # A batch holds at most this many requests, unless the model file sets `max_num_seqs`.
    requests: int
    # A batch holds at most this many seconds of audio. A large batch is more efficient, since the
    # decoder reads all its weights for each token. But a new request waits for the running batch to
    # end, which takes long on a CPU.
    seconds_a_batch: int
    # The encoder takes at most this many seconds at once, to fit a CPU's cache or a GPU's memory.
    seconds_a_pass: int


LIMITS = {"cpu": Limits(16, 120, 60), "cuda": Limits(128, 3840, 600)}


def batch_sizes(entry: ModelEntry) -> dict[str, int]:
    """Returns the batch size for each device, and refuses any other engine argument."""
    sizes = {}
    for device, limits in LIMITS.items():
        arguments = {"max_num_seqs": limits.requests} | own_arguments(entry, device)
        sizes[device] = size = arguments.pop("max_num_seqs")
        if arguments or type(size) is not int or size < 1:
            raise SetupError(
                f"{entry.name} does not run on vLLM. Its `engine` table takes only `max_num_seqs`, "
                "which is a whole number above 0."
            )
    return sizes


def next_batch(waiting: list[Transcribe], limits: Limits) -> list[list[Transcribe]]:
    """Returns the next batch, as one list for each encoder pass, sorted by length to save padding.

    The batch has the oldest request, so that none starves, and the requests nearest it in length.
    """
    oldest = len(waiting[0].features)
    nearest = sorted(waiting, key=lambda request: abs(len(request.features) - oldest))
    batch = _groups(nearest[: limits.requests], limits.seconds_a_batch)[0]
    return _groups(sorted(batch, key=lambda each: len(each.features)), limits.seconds_a_pass)


def _groups(requests: list[Transcribe], seconds: int) -> list[list[Transcribe]]:
    groups: list[list[Transcribe]] = []
    room = 0
    for request in requests:
        if len(request.features) > room:
            groups.append([])
            room = seconds * _FEATURES_A_SECOND
        groups[-1].append(request)
        room -= len(request.features)
    return groups
