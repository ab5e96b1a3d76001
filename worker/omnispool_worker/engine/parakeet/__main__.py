"""The entry point of Parakeet's process."""

from omnispool_worker.engine.lean_imports import import_leanly

import_leanly(f"{__package__}.process").main()
