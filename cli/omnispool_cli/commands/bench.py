"""`omnispool bench`."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from omnispool.errors import SetupError
from omnispool_cli.terminal import AsJson, print_json, print_note

if TYPE_CHECKING:
    from omnispool.models.catalogue import ModelEntry
    from omnispool_cli.bench.service_run import ServiceRun

_QUESTION = {"task": "ask", "prompt": "Describe this picture.", "max_tokens": 32}


def bench(
    model: Annotated[str, typer.Argument(help="A name from the catalogue.")] = "whisper-base",
    recordings: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, dir_okay=False, show_default="the bundled sample"),
    ] = None,
    seconds: Annotated[float, typer.Option(min=1, help="About how long a run should last.")] = 30,
    language: Annotated[str | None, typer.Option(help="Of the recordings.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on this machine against its bare engine, and suggest better settings."""
    from omnispool.models.catalogue import load_catalogue
    from omnispool.settings import load_settings
    from omnispool_cli.engine_install import ensure_libnuma, require_engine
    from omnispool_cli.stack.lifecycle import throwaway_stack

    entry = load_catalogue(load_settings(need_database=False).catalogue).find_hosted(model)
    if entry.reads_transcripts or entry.embeds:
        kind = "an embedding model" if entry.embeds else "a text model"
        raise SetupError(f"{model} is {kind}, and only models for media can be measured.")
    require_engine()
    from omnispool_cli.bench.advice import advise, runs_on_vllm
    from omnispool_cli.bench.bare_run import time_bare_run
    from omnispool_cli.bench.service_run import run_service

    with tempfile.TemporaryDirectory() as folder:
        paths, options = _work(entry, recordings, language, Path(folder))
        run = None
        with throwaway_stack(model) as client:
            run = run_service(client, model, paths, options, seconds)
        if run is None:
            raise typer.Abort
        print_note("Running the same through the bare engine…")
        ensure_libnuma()
        told = options | {"language": language or run.language or "en"}
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rounds = run.jobs // len(paths)
            bare_seconds = process.submit(time_bare_run, entry, paths, told, rounds).result()
    advice = advise(entry, run)
    model_file = advice.model_file(entry.name, run.device)
    if as_json:
        bare = "bare_vllm_seconds" if runs_on_vllm(entry) else "bare_engine_seconds"
        more = {bare: bare_seconds, "limit": advice.limit, "model_file": model_file}
        print_json(asdict(run) | more)
    else:
        _print_figures(model, run, bare_seconds, runs_on_vllm(entry))
        print(f"What held it back: {advice.limit}\n")
        print(f"Add this to the file in OMNISPOOL_CATALOGUE, and measure again:\n\n{model_file}")


def _work(
    entry: "ModelEntry", recordings: list[Path] | None, language: str | None, folder: Path
) -> tuple[list[Path], dict[str, Any]]:
    """Returns the files to run, and the jobs' options."""
    if "transcribe" in entry.tasks:
        sample = folder / "sample.ogg"
        sample.write_bytes(files("omnispool_cli").joinpath("sample.ogg").read_bytes())
        return recordings or [sample], {"task": "transcribe", "language": language}
    if recordings or "image" not in entry.modalities:
        raise SetupError(f"{entry.name} does not transcribe, so it is measured on a picture only.")
    from PIL import Image

    Image.effect_mandelbrot((448, 336), (-2, -1, 1, 1), 50).save(folder / "picture.png")
    return [folder / "picture.png"], _QUESTION


def _print_figures(model: str, run: "ServiceRun", bare_seconds: float, on_vllm: bool) -> None:
    bare = "bare vLLM" if on_vllm else "the bare engine"
    cache = f", and its cache at most {run.cache_share:.0%}" if on_vllm else ""
    print(f"{model} on {run.device}: {run.jobs} jobs with {run.media_seconds:.0f} s of media")
    for name, seconds in (("omnispool", run.seconds), (bare, bare_seconds)):
        print(
            f"  {name}: {seconds:.1f} s, {run.jobs / seconds:.1f} jobs a second, "
            f"{run.media_seconds / seconds:.0f} times real time"
        )
    print(f"  omnispool has {bare_seconds / run.seconds:.2f} times the speed of {bare}")
    print(
        f"The engine had work {run.busy_share:.0%} of the time. Its batch of {run.batch_size} was "
        f"{run.full_share:.0%} full on average{cache}."
    )
    cores = ", ".join(f"{role} {share:.2f}" for role, share in run.cores_by_role.items())
    print(f"Cores in use: {cores}; {run.machine_share * run.cores:.2f} of {run.cores} in all.")
