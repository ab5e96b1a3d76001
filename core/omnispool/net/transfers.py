"""Aborts a transfer when the peer stops sending, or sends too slowly ever to finish."""

import asyncio
import time
from collections.abc import AsyncIterator

from omnispool.settings import Settings


class TransferStalled(Exception):
    """The peer sent nothing for too long. The message is a phrase like "sent nothing for 60 s"."""


class TransferTooSlow(TransferStalled):
    """The peer is sending, but below the minimum rate."""


async def at_least_rate(chunks: AsyncIterator[bytes], settings: Settings) -> AsyncIterator[bytes]:
    """Passes `chunks` through, and raises if they arrive too slowly.

    Only time spent waiting for the peer counts, so a slow consumer is not held against it.
    """
    period, least_rate = settings.transfer_stall_seconds, settings.min_transfer_rate
    waited, received = 0.0, 0
    while True:
        started = time.monotonic()
        try:
            async with asyncio.timeout(period):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise TransferStalled(
                f"sent nothing for {period:g} s (OMNISPOOL_TRANSFER_STALL_SECONDS)"
            ) from None
        if chunk is None:
            return
        waited += time.monotonic() - started
        received += len(chunk)
        if waited >= period:
            if received < least_rate * waited:
                raise TransferTooSlow(
                    f"sent {received} bytes in {waited:.0f} s, which is less than {least_rate} a "
                    "second (OMNISPOOL_MIN_TRANSFER_RATE)"
                )
            waited, received = 0.0, 0
        yield chunk
