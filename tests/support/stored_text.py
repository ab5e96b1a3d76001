"""Everything that a service has stored or logged, to look for what must not be there."""

from contextlib import suppress

_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


def all_objects(cluster, prefix):
    """Returns the URI of each object under an s3:// prefix."""
    bucket, _, key = prefix.removeprefix("s3://").partition("/")
    pages = cluster.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key)
    return [f"s3://{bucket}/{entry['Key']}" for page in pages for entry in page.get("Contents", [])]


def _tables_and_logs(cluster):
    stored = {
        table: "\n".join(row for (row,) in cluster.sql(f"SELECT t::text FROM {table} AS t"))
        for (table,) in cluster.sql(_TABLES)
    }
    for log in (cluster.folder.path / "logs").iterdir():
        stored[log.name] = log.read_text(errors="replace")
    return stored


def everything_stored(cluster, *output_prefixes):
    """Returns the text of each table, result, output and log, by its name. Sound is left out."""
    prefixes = ["s3://omnispool/results/", *(f"s3://media/{each}" for each in output_prefixes)]
    uris = [uri for prefix in prefixes for uri in all_objects(cluster, prefix)]
    texts = {uri: cluster.read(uri).decode() for uri in uris if not uri.endswith(".flac")}
    return _tables_and_logs(cluster) | texts


def places_with(cluster, marker, since):
    """Names each table, object of the service's bucket, Redis key and log that has the marker.

    Objects older than `since` cannot have it, and reading all of a shared cluster's takes long.
    """
    stored = _tables_and_logs(cluster)
    for entry in cluster.objects.list_own(""):
        uri = cluster.objects.uri(entry.key)
        stored[uri] = uri
        if entry.written_at.timestamp() >= since - 2:
            with suppress(cluster.s3.exceptions.NoSuchKey):
                stored[uri] += cluster.read(uri).decode("latin-1")
    for key in cluster.redis.scan_iter():
        is_list = cluster.redis.type(key) == b"list"
        content = cluster.redis.lrange(key, 0, -1) if is_list else cluster.redis.dump(key)
        stored[f"redis {key!r}"] = f"{key!r} {content!r}"
    return sorted(name for name, text in stored.items() if marker.lower() in text.lower())
