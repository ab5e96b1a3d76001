"""`omnispool fetch-models`."""

from typing import Annotated, get_args

import typer

from omnispool_cli.terminal import print_note


def fetch_models(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]...", help="Default: OMNISPOOL_MODELS, or what `up` runs."),
    ] = None,
    model: Annotated[list[str] | None, typer.Option(help="The same, as `up` takes it.")] = None,
    helpers: Annotated[bool, typer.Option(help="Those for words, speakers and names.")] = True,
    servers: Annotated[bool, typer.Option(help="Postgres, Redis and S3, for `up`.")] = True,
) -> None:
    """Download all that these models need, so that they then run with no internet."""
    from omnispool.models.catalogue import HelperRole, load_catalogue
    from omnispool.settings import load_settings
    from omnispool_cli.engine_install import ensure_libnuma, require_engine
    from omnispool_cli.model_files import fetch_model
    from omnispool_cli.programs import SERVERS, install_programs
    from omnispool_cli.stack.usual_models import usual_models
    from omnispool_worker.helper_models.weights import chosen_entry, fetch_helper_weights

    settings = load_settings(need_database=False)
    catalogue = load_catalogue(settings.catalogue)
    wanted = [*(names or []), *(model or [])] or settings.models
    wanted = wanted or [usual.name for usual in usual_models()]
    entries = [catalogue.find(name.partition("@")[0]) for name in wanted]
    require_engine()
    for entry in entries:
        print(f"{entry.name}: {fetch_model(entry, settings)}")
    if helpers and any("transcribe" in entry.tasks for entry in entries):
        for role in get_args(HelperRole):
            helper = chosen_entry(settings, role)
            print(f"{helper.name} ({role}): {fetch_helper_weights(helper)}")
    if servers:
        print(f"servers: {install_programs('servers', SERVERS)}")
    ensure_libnuma()
    print_note("All is here. Where there is no internet, also set HF_HUB_OFFLINE=1.")
