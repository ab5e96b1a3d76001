"""omnispool against the tools that people would use instead, with its queue included."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from benchmarks.contenders import Contender
from benchmarks.contenders.faster_whisper import FasterWhisper
from benchmarks.contenders.service import Omnispool
from benchmarks.contenders.transformers import Transformers
from benchmarks.contenders.vllm import BareVllm, VllmServe
from benchmarks.corpus import load_clips
from benchmarks.speed.rounds import compare
from benchmarks.speed.worker import start_and_measure
from benchmarks.speed.works import NAMES, OURS, SLOW_PEER, make_works
from omnispool.models.catalogue import ModelEntry, load_catalogue
from omnispool_worker.gpus import list_gpus
from tests.support.cluster import Cluster, start_cluster

PARTS = {
    "worker": "its time to ready, and its memory",
    OURS: "the whole service",
    "words": "the whole service, with `words`",
    "faster-whisper": "in int8, with the same weights, or whisper-base's against Parakeet",
    SLOW_PEER: "faster-whisper in int8 with whisper-large-v3-turbo, against Parakeet",
    "transformers": "Parakeet with `generate`, in dynamic int8 on a CPU",
    "bare-vllm": "Whisper in one batch",
    "patched-vllm": "the same with our kernels, on a CPU",
    "vllm-serve": "Whisper in vLLM's server",
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:16}{what}" for name, what in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path, help="English clips, laid out as in LibriSpeech")
    parser.add_argument("--model", default="parakeet-v3", help="a Parakeet or a Whisper")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART")
    parser.add_argument("--work", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--clips", type=int, default=60, help="how many to use")
    return parser.parse_args()


def _peers(
    cluster: Cluster, entry: ModelEntry, device: str, stack: ExitStack
) -> dict[str, Callable[[], Contender]]:
    """Returns what loads each contender that suits the model."""

    def faster_whisper(model: str) -> Contender:
        return FasterWhisper(load_catalogue().find(model), device)

    def bare_vllm(our_kernels: bool) -> Contender:
        return stack.enter_context(closing(BareVllm(entry, device, our_kernels)))

    if entry.family == "parakeet":
        return {
            "transformers": partial(Transformers, entry, device),
            "faster-whisper": partial(faster_whisper, "whisper-base"),
            SLOW_PEER: partial(faster_whisper, "whisper-large-v3-turbo"),
        }
    # omnispool's own kernels are for the CPU, so on a GPU its engine is the same as bare vLLM.
    patched = {"patched-vllm": partial(bare_vllm, our_kernels=True)} if device == "cpu" else {}
    return {
        "bare-vllm": partial(bare_vllm, our_kernels=device != "cpu"),
        **patched,
        "vllm-serve": partial(VllmServe, cluster, entry, device),
        "faster-whisper": partial(FasterWhisper, entry, device),
    }


def _write_model_file(model: str, path: Path) -> Path:
    """Each vLLM gets only a share of a GPU's memory, since all stay loaded together."""
    on_vllm = load_catalogue().find(model).family == "whisper"
    share = f'[models."{model}"]\nengine_cuda.gpu_memory_utilization = 0.25'
    path.write_text(share if on_vllm else "")
    return path


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)
    options = _options()
    if len(clips := load_clips(options.folder)[: options.clips]) < 2:
        sys.exit(f"{options.folder} has no clips with transcripts. Set CLIPS=folder.")
    device = "cuda" if list_gpus() else "cpu"
    print(f"{options.model} on {device}, {len(clips)} clips, {options.rounds} round(s)")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        models = _write_model_file(options.model, folder / "models.toml")
        entry = load_catalogue(models).find(options.model)
        settings = {"OMNISPOOL_CATALOGUE": str(models)}
        cluster = stack.enter_context(start_cluster(folder / "stack", [entry.name], settings))
        cluster.start(cluster.scheduler())
        works = make_works(clips, folder, "patched-vllm" if device == "cpu" else "bare-vllm")
        works = {name: work for name, work in works.items() if name in options.work}
        worker = cluster.worker(entry.name, module=None)
        if "worker" in options.only:
            ours = {name: work for name, work in works.items() if OURS in work.contenders}
            start_and_measure(cluster, worker, ours)
        else:
            cluster.start(worker)

        loaders = {"words": partial(Omnispool, cluster, words=True)}
        loaders |= _peers(cluster, entry, device, stack)
        everyone: dict[str, Contender] = {OURS: Omnispool(cluster)}
        everyone |= {name: load() for name, load in loaders.items() if name in options.only}
        for contender in everyone.values():
            contender([clip.path for clip in clips[:2]])
        for name, work in works.items():
            if any(each in everyone and each in options.only for each in work.contenders):
                print(f"\n{name}: {work.seconds:.0f} s in {len(work.clips)} file(s)")
                compare(work, everyone, options.rounds, folder)
        batch = cluster.sql("SELECT max((details->>'largest_batch')::int) FROM workers")[0][0]
        print(f"\nThe largest batch in our engine held {batch} requests.")


if __name__ == "__main__":
    main()
