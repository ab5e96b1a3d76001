"""`omnispool install-engine`."""

from typing import Annotated, Literal

import typer

from omnispool_cli.terminal import say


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
    from omnispool_worker.preflight.gpus import list_gpus

    if device == "auto":
        device = "cuda" if list_gpus() else "cpu"
    say(f"Installing vLLM for {device}. It takes about 6 GB.")
    engine_install.install(device, wheel)
    say("The engine is installed. Try: omnispool demo")
