"""What a local stack's servers give to other users of the machine, and what their logs keep."""

import socket
import ssl
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
from botocore.exceptions import ClientError
from sqlalchemy.exc import DBAPIError

from omnispool_cli.stack.certificate import new_key_and_certificate
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.seaweedfs_log import without_object_names
from omnispool_cli.stack.service_components import api_component, worker_component
from tests.support.cluster import eventually

HTTP_REQUEST = b"GET /status HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
GRPC_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"
SETTINGS_FRAME = b"\4"


def is_let_in(port, greeting, *, tls, certificate=None):
    """Whether the server takes up HTTP or gRPC with this client, whatever it then answers."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2" if greeting == GRPC_GREETING else "http/1.1"])
    if certificate:
        context.load_cert_chain(certificate)
    with (
        socket.create_connection(("127.0.0.1", port), timeout=30) as plain,
        suppress(ssl.SSLError, ConnectionError),
        context.wrap_socket(plain) if tls else plain as connection,
    ):
        connection.sendall(greeting)
        reply = connection.recv(100)  # plain text at a TLS port gets nothing, or HTTP/1.0 400
        return reply.startswith(b"HTTP/1.1") or reply[3:4] == SETTINGS_FRAME
    return False


def test_seaweedfs_lets_nobody_in_without_a_secret_of_the_data_folder(cluster, tmp_path):
    assert cluster.read(cluster.put("private/a", b"words")) == b"words"
    process, ours = psutil.Process(cluster.s3_server.process.pid), cluster.folder.path / "s3.pem"
    (strangers := tmp_path / "own.pem").write_text(new_key_and_certificate())
    ports = {each.laddr.port for each in process.net_connections() if each.status == "LISTEN"}
    ports.remove(cluster.folder.load().ports["s3"])
    assert ports
    for port in ports:
        for greeting in (HTTP_REQUEST, GRPC_GREETING):
            assert not is_let_in(port, greeting, tls=False)
            assert not is_let_in(port, greeting, tls=True)
            assert not is_let_in(port, greeting, tls=True, certificate=strangers)
        assert is_let_in(port, GRPC_GREETING, tls=True, certificate=ours)
    with httpx.Client(base_url=cluster.s3.meta.endpoint_url, trust_env=False) as s3:
        for path in ("/", "/media", "/media/private/a"):
            assert s3.get(path).status_code == 403
        assert s3.put("/media/private/a").status_code == 403
        assert s3.delete("/media/private/a").status_code == 403
    sockets = {Path(each.laddr) for each in process.net_connections("unix") if each.laddr}
    assert [path for path in [ours, *sockets] if path.stat().st_mode & 0o077] == []


def test_no_servers_log_keeps_a_files_name(cluster):
    name, s3 = f"patient-{uuid.uuid4().hex}", cluster.s3
    place = {"Bucket": "media", "Key": f"{name}/a.wav"}
    s3.put_object(**place, Body=b"a")
    s3.list_objects_v2(Bucket="media", Prefix=name)
    # An object that has become a folder too cannot be read, which SeaweedFS logs as an error.
    cluster.put(f"{name}/a.wav/b.wav", b"b")
    with suppress(ClientError):
        s3.get_object(**place)
    for _ in ("it is there", "it is missing"):
        s3.delete_object(Bucket="media", Key=f"{name}/a.wav/b.wav")
    with pytest.raises(DBAPIError, match=name):
        cluster.sql(f"INSERT INTO unindexed_jobs VALUES ('{name}')")
    # SeaweedFS logs the volumes of a new bucket, and by then it has logged all that came before.
    s3.create_bucket(Bucket=(bucket := f"b{uuid.uuid4().hex}"))
    s3.put_object(Bucket=bucket, Key="a", Body=b"a")
    eventually(lambda: bucket in cluster.s3_server.log.read_text())
    assert "violates foreign key" in cluster.postgres.log.read_text()
    assert [server.name for server in cluster.servers if name in server.log.read_text()] == []


def test_neither_the_api_nor_a_worker_is_killed_before_a_long_drain_ends(cluster):
    settings = cluster.settings_with(drain_seconds=100)
    api = api_component(cluster.folder, settings, port=1)
    worker = worker_component(cluster.folder, settings, cluster.database, 1, command=[])
    assert min(api.stop_seconds, worker.stop_seconds) > 100


def test_seaweedfs_log_still_says_why_it_stopped(tmp_path):
    output = [
        "flag provided but not defined: -x",
        "I0102 08:45:00.851875 s3api_object_handlers_delete.go:178 Delete media secret",
        "E0102 08:45:00.841935 s3api_object_handlers.go:899 failed to stream media/secret",
        "with a secret second line",
        "E0102 08:45:01.000000 disk_location.go:90 dir /data disk free 0.01%",
        "F0102 08:45:02.000000 filer.go:1 listen: address already in use",
        "W0102 08:45:03.000000 filer.go:2 secret",
        "panic: nil map",
        "goroutine 1 [running]:",
    ]
    command = [sys.executable, "-c", "import sys; sys.exit(sys.argv[1])", "\n".join(output)]
    server = Component("S3", command, tmp_path / "log", log_filter=without_object_names)
    server.start()
    server.process.wait()
    log = server.log_tail(20)
    assert "secret" not in log
    assert "E0102 08:45:00.841935 s3api_object_handlers.go:899 " in log
    assert {output[n] for n in (0, 4, 5, 7, 8)} <= set(log.splitlines())
