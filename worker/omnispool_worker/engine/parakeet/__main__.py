"""The entry point of Parakeet's process."""

import sys
from importlib import import_module

# transformers imports these with any model if they are installed, which takes two seconds.
sys.modules.update(dict.fromkeys(["sklearn", "torchvision"]))  # type: ignore[arg-type]
import_module(f"{__package__}.process").main()
