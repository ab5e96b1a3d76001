"""`omnispool voices`."""

from pathlib import Path
from typing import Annotated

import typer

from omnispool.errors import Code, Refusal
from omnispool_cli.connection import DataDir, connect
from omnispool_cli.terminal import AsJson, print_json, print_table

app = typer.Typer(no_args_is_help=True, help="Keep the voices that --identify names.")


@app.command()
def add(
    name: str,
    source: Annotated[str, typer.Argument(help="A file of their speech, or a job's id.")],
    speaker: Annotated[str | None, typer.Option(help="Their name or letter in that job.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Enrol a voice, or add to the one with this name."""
    if speaker is None and not Path(source).is_file():
        raise Refusal(Code.INPUT_NOT_FOUND, f"{source} is not a file. A job needs --speaker.")
    with connect(data_dir) as client:
        voice = (
            client.enrol_speaker(name, source, speaker) if speaker else client.enrol(name, source)
        )
    print(voice.id)


@app.command("list")
def list_voices(as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """List your known voices."""
    with connect(data_dir) as client:
        voices = client.voices()
    if as_json:
        print_json(voices)
    else:
        print_table(["ID", "NAME", "SECONDS"], ((v.id, v.name, f"{v.seconds:.0f}") for v in voices))


@app.command()
def delete(voice_id: str, data_dir: DataDir = None) -> None:
    """Erase a voice."""
    with connect(data_dir) as client:
        client.delete_voice(voice_id)
