"""Every command, grouped by the panel of `--help` that lists it."""

from typing import NamedTuple


class Command(NamedTuple):
    name: str
    # This module of the `commands` package defines the command, either as a function with the
    # command's name or as a Typer `app`.
    module: str
    summary: str


PANELS = {
    "Run it here": [
        Command("install-engine", "local", "Install the tested vLLM build for this machine."),
        Command("fetch-models", "fetch_models", "Download models, to run them with no internet."),
        Command("demo", "local", "Transcribe the bundled sample on a throwaway stack."),
        Command("up", "local", "Run the whole service from a data folder, until Ctrl-C."),
        Command("env", "local", "Print a local stack's address and key, for a shell."),
        Command("keys", "keys", "Make, list, change and revoke API keys."),
    ],
    "Check it": [
        Command("doctor", "doctor", "Check versions, memory, model files and services."),
        Command("diagnose", "doctor", "Describe this machine, and start an engine alone."),
        Command("check-model", "doctor", "Run a model on inputs whose right answers are known."),
        Command("bench", "bench", "Measure a model here against its bare engine."),
    ],
    "Use it": [
        Command("submit", "jobs", "Run a job for each file, and print its text."),
        Command("jobs", "jobs", "List jobs, newest first."),
        Command("result", "jobs", "Print the result of a job or of an ingestion."),
        Command("search", "search", "Find where something is said or shown."),
        Command("cancel", "jobs", "Stop a job or an ingestion."),
        Command("retry", "jobs", "Run failed or cancelled work again."),
        Command("delete", "jobs", "Erase work with its uploads and results."),
        Command("models", "jobs", "List the deployed models and their workers."),
        Command("usage", "usage", "Show what was used, by day, owner and model."),
        Command("voices", "voices", "Keep the voices that --identify names."),
    ],
    "In bulk": [
        Command("ingest", "ingest", "Run a job for each file of a folder, prefix or data set."),
        Command("pause", "ingest", "Start no more of an ingestion's jobs."),
        Command("resume", "ingest", "Go on with a paused ingestion."),
        Command("compare", "compare", "Set two ingestions of one data set side by side."),
    ],
    "Run one component": [
        Command("api", "components", "Serve the HTTP API."),
        Command("worker", "components", "Host one model and run its jobs."),
        Command("scheduler", "components", "Rescue lost work, run ingestions and send webhooks."),
        Command("migrate", "components", "Bring the database up to this release."),
    ],
}
