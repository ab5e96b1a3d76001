"""Identifiers that sort by when they were made, so that they serve as paging cursors."""

import re
import secrets
import time
from datetime import UTC, datetime


def id_pattern(prefix: str) -> re.Pattern[str]:
    """Returns what the identifiers with this prefix look like."""
    return re.compile(f"{prefix}_[0-9a-f]{{28}}")


JOB_ID = id_pattern("job")


def new_id(prefix: str) -> str:
    """Returns a new identifier that starts with the prefix."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(7)}"


def made_at(identifier: str) -> datetime:
    """Returns when an identifier was made."""
    return datetime.fromtimestamp(int(identifier.partition("_")[2][:14], 16) / 1e6, UTC)


def new_api_secret() -> str:
    """Returns the secret of a new API key."""
    return f"osk_{secrets.token_urlsafe(32)}"
