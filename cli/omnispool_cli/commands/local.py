"""The commands that install the engine and run the whole service on this machine."""

import shlex
from importlib.resources import as_file, files
from typing import Annotated, Literal

import typer

from omnispool.errors import SetupError
from omnispool_cli.connection import DataDir
from omnispool_cli.reports import follow, report
from omnispool_cli.stack.folder import DataFolder, default_data_dir, find_running
from omnispool_cli.stack.state import LOOPBACK
from omnispool_cli.terminal import AsJson, print_json, print_note


def up(
    data_dir: DataDir = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="The API's port.", show_default="8000 if free"),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="A model to host; repeat for more. NAME@0,1 starts a worker on each GPU.",
            show_default="parakeet-v3 and whisper-base; whisper-large-v3 with a GPU",
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="The API's. 0.0.0.0 for every interface.")] = LOOPBACK,
    source: Annotated[
        list[str] | None,
        typer.Option(help="An s3:// prefix to read and write with your AWS settings; repeatable."),
    ] = None,
) -> None:
    """Run the whole service from a data folder, until Ctrl-C."""
    from omnispool_cli.stack.lifecycle import running_stack
    from omnispool_cli.stack.own_buckets import note_about_buckets, parse_sources

    folder, sources = DataFolder(data_dir or default_data_dir()), parse_sources(source or [])
    with running_stack(folder, model or [], port, host, sources) as stack:
        if note := note_about_buckets(folder.load()):
            print_note(note)
        if host not in (LOOPBACK, "localhost", "::1"):
            print_note(f"The API listens on {host} without TLS, so keys travel in the clear.")
        url = folder.environment()["OMNISPOOL_URL"]
        where = f" --data-dir {shlex.quote(str(folder.path))}" if data_dir else ""
        print(f"omnispool is ready at {url}. To try it from another terminal:")
        print(f'  eval "$(omnispool env{where})"')
        print(
            f'  curl -H "Authorization: Bearer $OMNISPOOL_API_KEY" -F file=@talk.mp3 {url}/v1/jobs'
        )
        print("  omnispool submit talk.mp3")
        print(f"Or sign in at {url}/dashboard with that OMNISPOOL_API_KEY.", flush=True)
        stack.supervise()


def env(
    data_dir: DataDir = None,
    as_json: AsJson = False,
    aws: Annotated[
        bool | None,
        typer.Option(
            help="Also point AWS_* at the stack's own store. omnispool does not need that.",
            show_default="yes, unless the stack has a --source",
        ),
    ] = None,
) -> None:
    """Print `export` lines for a local stack: eval "$(omnispool env)"."""
    folder = DataFolder(data_dir) if data_dir else find_running() or DataFolder(default_data_dir())
    if not folder.exists():
        raise SetupError(f"There is no stack in {folder.path}. Start one with: omnispool up")
    if as_json:
        print_json(folder.environment(aws))
        return
    for name, value in folder.environment(aws).items():
        print(f"export {name}={shlex.quote(value)}")


def demo(model: Annotated[str, typer.Option(help="The model to try.")] = "whisper-base") -> None:
    """Start a throwaway stack, transcribe the bundled sample, print the text and stop."""
    from omnispool_cli.stack.lifecycle import throwaway_stack

    succeeded = False
    with throwaway_stack(model) as client, as_file(files("omnispool_cli") / "sample.ogg") as sample:
        print_note("Transcribing the bundled sample, spoken by a synthetic public-domain voice:")
        succeeded = report(client, follow(client, client.submit(sample)), "txt", False)
    raise typer.Exit(not succeeded)


def install_engine(
    device: Annotated[
        Literal["auto", "cuda", "cpu"], typer.Option(help="auto: cuda if nvidia-smi finds a GPU.")
    ] = "auto",
    wheel: Annotated[
        str | None, typer.Option(help="A path or URL of a vLLM wheel to use in place of ours.")
    ] = None,
) -> None:
    """Install the tested vLLM build for this machine into the current environment."""
    from omnispool_cli import engine_install
    from omnispool_worker.gpus import list_gpus
    from omnispool_worker.preflight.machine import check_device

    if device == "auto":
        device = "cuda" if list_gpus() else "cpu"
    print_note(f"Installing vLLM for {device}. It takes about 6 GB.")
    engine_install.install(device, wheel)
    if failed := [finding for finding in check_device() if finding.level == "failed"]:
        print_note("The engine is installed, but a worker cannot start yet.", "yellow")
        for finding in failed:
            print_note(str(finding), "yellow")
    else:
        print_note("The engine is installed. Try: omnispool demo")
