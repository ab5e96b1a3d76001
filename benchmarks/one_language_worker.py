"""The real worker, but it takes each window to be in the language that was first detected."""

import sys
from unittest.mock import patch

from omnispool_cli.commands.components import worker
from omnispool_worker.pipeline.transcription import window_transcriber
from omnispool_worker.pipeline.transcription.recognizers.prompted import Draft, Drafter


async def _no_stretches(_drafter: Drafter, _draft: Draft) -> list[object]:
    return []


async def _as_it_is(_drafter: Drafter, draft: Draft, _main: str | None) -> Draft:
    return draft


if __name__ == "__main__":
    with patch.multiple(
        window_transcriber, stretches_by_language=_no_stretches, in_best_language=_as_it_is
    ):
        worker(sys.argv[1])
