"""Identifiers that sort by creation time, so that they also serve as paging cursors."""

import re
import secrets
import time
from datetime import UTC, datetime


def id_pattern(prefix: str) -> re.Pattern[str]:
    return re.compile(f"{prefix}_[0-9a-f]{{28}}")


JOB_ID = id_pattern("job")


def new_id(prefix: str) -> str:
    """Returns the prefix, the time in microseconds and 56 random bits, in hexadecimal."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(7)}"


def made_at(identifier: str) -> datetime:
    """Returns the time at which `new_id` made an identifier."""
    return datetime.fromtimestamp(int(identifier.partition("_")[2][:14], 16) / 1e6, UTC)


def new_api_secret() -> str:
    return f"osk_{secrets.token_urlsafe(32)}"
