"""The entry point of a process that runs helper models."""

from omnispool_worker.engine.lean_imports import import_leanly

import_leanly(f"{__package__}.process").main()
