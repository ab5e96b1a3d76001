"""Identifiers that sort by when they were made, so that they serve as paging cursors."""

import secrets
import time
from datetime import UTC, datetime


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(7)}"


def made_at(identifier: str) -> datetime:
    return datetime.fromtimestamp(int(identifier.partition("_")[2][:14], 16) / 1e6, UTC)


def new_api_secret() -> str:
    return f"osk_{secrets.token_urlsafe(32)}"
