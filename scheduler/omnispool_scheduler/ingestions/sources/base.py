"""The interface through which the scheduler's loops handle every kind of ingestion."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from omnispool.errors import TransientFault
from omnispool.ingestions.spec import IngestionSpec, Item
from omnispool.schemas.ingestions import Ingestion
from omnispool.storage.failures import StoreUnavailable
from omnispool.store.ingestions.listing import DuplicateResolver, Listing
from omnispool_scheduler.ingestions.context import IngestionContext


class Source(ABC):
    """Lists one ingestion's items, makes their jobs, and writes its final files.

    An instance lasts for one turn of one loop. Several schedulers may work on an ingestion at once
    and any of them may crash, so all progress is kept in Postgres and every call can be repeated.
    """

    def __init__(self, context: IngestionContext, spec: IngestionSpec) -> None:
        self.context, self.spec = context, spec

    @abstractmethod
    def list_pages(self, listing: Listing) -> Iterator[list[Item]]:
        """Yields the items after the listing's cursor, and advances the cursor past each page.

        Saving a page renews the listing's lease, so a slow source yields small or empty pages.
        """

    @abstractmethod
    def make_jobs(self, items: list[Item]) -> bool:
        """Gives each pending item a job or an error. Returns True if some needed no worker."""

    @abstractmethod
    def finish(self, summary: Ingestion) -> None:
        """Writes the files that cover the whole ingestion, once none of its jobs is unfinished.

        It sets the summary's `scores` and `files`.
        """

    def turns_out_another_kind(self, listing: Listing) -> bool:
        """May change the kind of an ingestion that has no item yet, and says whether it did."""
        return False

    @property
    def resolve_duplicate(self) -> DuplicateResolver | None:
        """Gives the handler for an item whose identity is taken. With None, the item is dropped."""
        return None

    def retries_listing_after(self, fault: TransientFault) -> bool:
        """Says whether the listing is tried again after this fault, or fails the ingestion.

        By default only an unavailable store is waited for. Any other fault, such as a manifest
        that changed while it was read, would happen again.
        """
        return isinstance(fault, StoreUnavailable)

    def may_make_jobs(self) -> bool:
        """Says whether items may get jobs yet. By default they may while the listing goes on."""
        return True

    def enforce_deadline(self) -> None:  # noqa: B027 (most kinds have no deadline)
        """Cancels the remaining work if the ingestion's time has run out."""
