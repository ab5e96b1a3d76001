"""Everything that a service has stored or logged, to look for what must not be there."""

_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


def everything_stored(cluster, *output_prefixes):
    """Returns the text of each table, object and log, by its name. Sound is left out."""
    stored = {
        table: "\n".join(row for (row,) in cluster.sql(f"SELECT t::text FROM {table} AS t"))
        for (table,) in cluster.sql(_TABLES)
    }
    uris = [cluster.objects.uri(key) for key in cluster.own_keys("results/")]
    for prefix in output_prefixes:
        listed = cluster.s3.list_objects_v2(Bucket="media", Prefix=prefix)["Contents"]
        uris += [f"s3://media/{entry['Key']}" for entry in listed]
    for uri in uris:
        if not uri.endswith(".flac"):
            stored[uri] = cluster.read(uri).decode()
    for log in (cluster.folder.path / "logs").iterdir():
        stored[log.name] = log.read_text(errors="replace")
    return stored
