"""The source class for each kind of ingestion."""

from omnispool.ingestions.spec import IngestionKind, IngestionSpec
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.sources.base import Source
from omnispool_scheduler.ingestions.sources.batch import BatchSource
from omnispool_scheduler.ingestions.sources.dataset import DatasetSource
from omnispool_scheduler.ingestions.sources.manifest import ManifestSource
from omnispool_scheduler.ingestions.sources.prefix import PrefixSource

SOURCES: dict[IngestionKind, type[Source]] = {
    "prefix": PrefixSource,
    "manifest": ManifestSource,
    "dataset": DatasetSource,
    "batch": BatchSource,
}


def source_of(context: IngestionContext, spec: IngestionSpec) -> Source:
    return SOURCES[spec.kind](context, spec)
