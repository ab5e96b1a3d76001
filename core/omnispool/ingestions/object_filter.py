"""Which objects an ingestion takes, and what their outputs are called."""

import fnmatch
import re
import unicodedata
from urllib.parse import unquote, urlsplit

from omnispool.datasets.files import SHARD_ENDINGS
from omnispool.formats.table import FORMATS
from omnispool.ingestions import skips
from omnispool.jobs.tasks import TASKS, decide_task
from omnispool.schemas.ingestions import ANSWERS_NAME, SUMMARY_NAME, IngestionRequest
from omnispool.storage.uris import S3Uri
from omnispool.telephony import HEADERLESS_FORMATS
from omnispool.text import storable

_AUDIO_AND_VIDEO = """
    3g2 3gp 3gpp aac ac3 aif aifc aiff amr ape asf au avi awb bwf caf dsf dss dts dv eac3 f4a f4v
    flac flv m2ts m4a m4b m4r m4v mka mkv mov mp2 mp3 mp4 mpc mpeg mpg mpga mts mxf oga ogg ogv
    opus qt ra rf64 rm rmvb silk slk sph spx ts tta vob voc w64 wav wave weba webm wma wmv wtv
    wv
"""
MEDIA_EXTENSIONS = frozenset([*_AUDIO_AND_VIDEO.split(), *HEADERLESS_FORMATS])
MANIFEST_ENDINGS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".gz", *SHARD_ENDINGS)
_IMAGES = """
    apng avif bmp gif heic heics heif hif j2k jfif jp2 jpeg jpg pbm pgm png ppm tif tiff webp
"""
_ARCHIVES = "7z bz2 cab dmg gz iso lz4 rar tbz2 tgz txz xz zip zipx zst"
IMAGE_EXTENSIONS = frozenset(_IMAGES.split())
_SKIPS_BY_EXTENSION = dict.fromkeys(IMAGE_EXTENSIONS, skips.PICTURE)
_SKIPS_BY_EXTENSION |= dict.fromkeys(_ARCHIVES.split(), skips.ARCHIVE)
_SKIPS_BY_EXTENSION |= {ending[1:]: skips.SHARD for ending in SHARD_ENDINGS}
_RESULT_ENDINGS = tuple(f".{name}" for name in FORMATS)


def _folded(text: str) -> str:
    # macOS stores é in file names as two code points, while a typed pattern has one.
    return unicodedata.normalize("NFC", text).casefold()


class _Patterns:
    """Shell patterns, each tried on the whole relative key and on its last segment."""

    def __init__(self, patterns: list[str]) -> None:
        # Patterns are also compared literally, since a file's name may itself contain [ or ?.
        self._literal = set(map(_folded, patterns))
        self._regex = re.compile("|".join(map(fnmatch.translate, self._literal)))

    def match(self, name: str) -> bool:
        names = (_folded(name), _folded(name.rpartition("/")[2]))
        return any(name in self._literal or self._regex.match(name) for name in names)


class ObjectFilter:
    def __init__(self, request: IngestionRequest) -> None:
        self._request = request
        self._include = _Patterns(request.include) if request.include else None
        self._exclude = _Patterns(request.exclude) if request.exclude else None
        self._extensions = set(MEDIA_EXTENSIONS)
        if TASKS[decide_task(dict(request.job))].takes_images or request.job.has_shots:
            self._extensions.update(IMAGE_EXTENSIONS)

    def reason_to_skip(self, uri: str, name: str, in_inventory: bool = False) -> str | None:
        """Returns one of the causes in `skips` if the object is skipped, or None if it is taken."""
        source, output = self._request.source, self._request.output
        is_listed = source or in_inventory
        if is_listed and uri.endswith("/"):
            return "folder_marker"
        if is_listed and output and uri.startswith(output):
            # If the output folder also holds source files, recognise outputs by their file names.
            beside = in_inventory or f"{source}/".startswith(output)
            is_the_table = uri.startswith(output + ANSWERS_NAME) and uri.endswith(".csv")
            if not beside or is_the_table or uri.endswith(_RESULT_ENDINGS):
                return "own_output"
        if self._exclude and self._exclude.match(name):
            return skips.EXCLUDED
        if self._include:
            return None if self._include.match(name) else skips.NOT_INCLUDED
        # A manifest names its files explicitly, so they are taken whatever their extension.
        return self._reason_by_extension(name) if is_listed else None

    def _reason_by_extension(self, name: str) -> str | None:
        stem, dot, extension = name.lower().rpartition("/")[2].rpartition(".")
        is_resource_fork = stem.startswith("._")
        if not dot or is_resource_fork:
            return skips.NOT_MEDIA
        if extension in self._extensions:
            return None
        return _SKIPS_BY_EXTENSION.get(extension, skips.NOT_MEDIA)


def names_media(text: str) -> bool:
    """Says whether a path or a URL ends with an audio or video extension."""
    return text.strip().rpartition(".")[2].lower() in MEDIA_EXTENSIONS


def output_name(relative_key: str) -> str:
    """Returns the name of an object's output files, before the format's extension is added.

    The object's own extension stays, so that the outputs of a.wav and a.mp3 do not collide. A "~"
    is added to a name that would collide with the ingestion's summary file.
    """
    return f"{relative_key}~" if relative_key.rstrip("~") == SUMMARY_NAME else relative_key


def name_in_manifest(uri: str, manifest: S3Uri) -> str:
    """Returns the name of a manifest row's output files, before the format's extension is added.

    It is the object's key or the URL's path, preceded by its bucket or host. The manifest's own
    bucket is left out.
    """
    if uri.startswith("s3://"):
        bucket, key = S3Uri.parse(uri)
        return output_name(key if bucket == manifest.bucket else f"{bucket}/{key}")
    url = urlsplit(uri.strip())
    segments = re.split(r"[/\\]", storable(unquote(url.path)))
    return "/".join([url.hostname or "", *(s for s in segments if s not in ("", ".", ".."))])
