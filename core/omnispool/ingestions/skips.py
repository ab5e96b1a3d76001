"""Why an ingestion skips files, in the words that the API, the command and the dashboard share."""

from collections import Counter
from dataclasses import dataclass, field

from omnispool.schemas.ingestions import IngestionRequest, Skip
from omnispool.text import storable

# Each cause is "KEY" or "KEY:DETAIL". The API counts skipped files by KEY, in `skipped_because`.
ARCHIVE = "not_matched:archive"
SHARD = "not_matched:shard"
NOT_SAMPLED = "not_sampled"
PICTURE = "not_matched:picture"
NOT_INCLUDED = "not_matched:not_included"
EXCLUDED = "not_matched:excluded"
OLD_VERSION = "not_matched:old_version"
NOT_MEDIA = "not_matched:not_media"
NOT_FOLLOWED = "not_matched:not_followed"

_MESSAGES = {
    ARCHIVE: "Archives are not opened. Unpack them first.",
    SHARD: "Parquet files and tar archives are read as a data set. Give them as the `manifest`.",
    NOT_SAMPLED: "They are not in the sample.",
    PICTURE: "Pictures are taken only for a question, which needs a `prompt`.",
    NOT_INCLUDED: "Their names are not like {include}.",
    EXCLUDED: "Their names are like {exclude}, which is excluded.",
    OLD_VERSION: "The inventory lists them as old versions, or as deleted.",
    NOT_MEDIA: "Their names do not end as those of audio or video do. If they are recordings, "
    "name them in `include`.",
    NOT_FOLLOWED: "They are links to folders, broken links, or folders that cannot be read.",
    "not_matched": "Their names are not among those that are taken.",
    "folder_marker": "They only stand for folders.",
    "own_output": "They are under the ingestion's `output`, and so are taken for its own results.",
    "repeated_row": "An earlier row of the manifest is the same.",
    "done_already": "An earlier ingestion did them with the same options, and they have not "
    "changed.",
}
_MAX_EXAMPLE_LENGTH = 200


@dataclass
class SkipCounter:
    """Counts skipped files by cause, and keeps the first name of each cause."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, cause: str, name: str) -> None:
        self.counts[cause] += 1
        self.examples.setdefault(cause, storable(name[-_MAX_EXAMPLE_LENGTH:]))

    def explained(self, request: IngestionRequest) -> list[Skip]:
        """Returns each cause with its explanation, the commonest first."""
        patterns = {
            "include": " or ".join(request.include),
            "exclude": " or ".join(request.exclude),
        }
        return [
            Skip(
                reason=cause.partition(":")[0],
                count=count,
                message=_MESSAGES[cause].format(**patterns),
                example=self.examples.get(cause) or None,
            )
            for cause, count in self.counts.most_common()
        ]


def counts_by_reason(skips: list[Skip]) -> Counter[str]:
    """Returns an ingestion's `skipped_because`."""
    counts: Counter[str] = Counter()
    for skip in skips:
        counts[skip.reason] += skip.count
    return counts
