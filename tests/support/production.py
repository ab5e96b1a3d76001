"""What stands around the service in production: nginx, PgBouncer, replicas and TLS, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psycopg
import redis
import trustme

from omnispool_cli.programs import SERVERS, install_programs
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.folder import free_port
from tests.support.tools import OPS, missing, tool


@cache
def server_program(name):
    return str(install_programs("servers", SERVERS) / "bin" / name)


@contextmanager
def open_folder():
    """One that PgBouncer and Postgres can use once they have given up being root."""
    with tempfile.TemporaryDirectory() as path:
        Path(path).chmod(0o777)
        yield Path(path)


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class Nginx(Component):
    """`write` gives it a configuration, in which `port` is to be listened on."""

    def __init__(self, folder):
        self.port = port = free_port()
        self.url, self.folder = f"http://127.0.0.1:{port}", folder / f"nginx-{port}"
        self.folder.mkdir()
        options = f"daemon off; pid {self.folder}/pid;"
        command = [str(tool("nginx")), "-c", f"{self.folder}/conf", "-e", "stderr", "-g", options]
        super().__init__("nginx", command, self.folder / "log", lambda: listens(port))

    def write(self, http="", stream=""):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = " ".join(f"{kind}_temp_path {self.folder}/{kind};" for kind in kinds)
        return self.write_whole(
            "user root; events { worker_connections 4096; }"
            f"http {{ access_log off; {scratch}\n{http}\n}} stream {{ {stream} }}"
        )

    def write_whole(self, text):
        module = tool("nginx").parents[1] / "lib/nginx/modules/ngx_stream_module.so"
        (self.folder / "conf").write_text(f"load_module {module};\n{text}")
        if self.running:  # connections that are open stay as they are
            self.process.send_signal(signal.SIGHUP)
        return self


def our_nginx(folder, urls, root_path="", more=""):
    """ops/nginx/omnispool.conf, changed only as its comments say. `more` goes beside it."""
    nginx, text = Nginx(folder), (OPS / "nginx/omnispool.conf").read_text()
    (upstream,) = (line for line in text.splitlines() if "127.0.0.1:8000" in line)
    servers = "\n".join(upstream.replace("127.0.0.1:8000", url[len("http://") :]) for url in urls)
    text = text.replace(upstream, servers).replace("listen 80;", f"listen 127.0.0.1:{nginx.port};")
    return nginx.write(more + text.replace("location / {", f"location {root_path}/ {{"))


class Address(Nginx):
    """Stands for a DNS name. When it is pointed elsewhere, only new connections go there."""

    def point_at(self, port):
        return self.write(
            stream=f"server {{ listen 127.0.0.1:{self.port}; proxy_pass 127.0.0.1:{port}; }}"
        )


class ThrottledS3(Nginx):
    """The cluster's S3, which answers SlowDown to some paths when it is told to."""

    PATHS = {"own": "/omnispool", "media": "/media", "outputs": "/out/.*[.]txt"}

    def __init__(self, folder, cluster):
        super().__init__(folder)
        passing = f"proxy_pass http://127.0.0.1:{cluster.folder.load().ports['s3']};"
        error = "<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"
        locations = [
            f"location ~ {path} {{ if (-f {self.folder}/{name}) {{ return 503 '{error}'; }} "
            f"{passing} }}"
            for name, path in reversed(self.PATHS.items())
        ]
        self.write(
            f"server {{ listen 127.0.0.1:{self.port}; client_max_body_size 0; "
            f"proxy_set_header Host $http_host; {' '.join(locations)} }}"
        )
        access = cluster.settings.access_to("media")
        self.access = access.model_dump(exclude_defaults=True) | {
            "endpoint_url": self.url,
            "secret_access_key": access.secret_access_key.get_secret_value(),
        }

    @contextmanager
    def throttling(self, *names):
        for name in names:
            (self.folder / name).touch()
        try:
            yield
        finally:
            for name in names:
                (self.folder / name).unlink()


def postgres_url(cluster, *ports, database="postgres", password=None):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    password = password or cluster.folder.load().postgres_password
    return f"postgresql://omnispool:{password}@{hosts}/{database}"


class PgBouncer(Component):
    def __init__(self, folder, cluster, **settings):
        program = shutil.which("pgbouncer") or missing("Install pgbouncer.")
        self.port = port = free_port()
        self.url, self._file = postgres_url(cluster, port), folder / f"pgbouncer-{port}.ini"
        (users := folder / "users").write_text(
            f'"omnispool" "{cluster.folder.load().postgres_password}"'
        )
        self._settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": users,
            "pool_mode": "session",
            "default_pool_size": 150,
            "max_client_conn": 300,
            "server_login_retry": 1,
        } | settings
        command = [program, *(["-u", "nobody"] if os.geteuid() == 0 else []), str(self._file)]
        super().__init__("PgBouncer", command, folder / f"{port}.log", lambda: listens(port))
        self.point_at(cluster.folder.load().ports["postgres"])

    def point_at(self, port):
        lines = ["[databases]", f"* = host=127.0.0.1 port={port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in self._settings.items()]
        self._file.write_text("\n".join(lines) + "\n")
        if self.running:
            self.process.send_signal(signal.SIGHUP)


class PostgresReplica(Component):
    def __init__(self, folder, cluster):
        primary, self.port = cluster.postgres.command, free_port()
        data, at = folder / f"replica-{self.port}", primary.index("-D")
        self.url = postgres_url(cluster, self.port)
        source = cluster.settings.database_url.get_secret_value() + "?application_name=replica"
        copy = [server_program("pg_basebackup"), "-d", source, "-D", data, "-R", "-c", "fast", "-N"]
        subprocess.run([*primary[: at - 1], *copy], check=True, cwd="/")
        command = [*primary[: at + 1], str(data), *primary[at + 2 :], f"--port={self.port}"]
        super().__init__("The replica", command, folder / f"{self.port}.log", self._answers)

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=2):
            return True
        return False

    def promote(self):
        with psycopg.connect(self.url, autocommit=True) as connection:
            assert connection.execute("SELECT pg_promote()").fetchone() == (True,)


class Certificates:
    def __init__(self, folder):
        authority = trustme.CA()
        self.authority, self.server = folder / "authority.pem", folder / "server.pem"
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.server)


class TlsRedis(Component):
    """It has no port without TLS. `admin` reaches it by its socket."""

    def __init__(self, folder, certificates):
        self.port = free_port()
        self.socket = folder / f"redis-{self.port}.sock"
        self.admin = redis.Redis(unix_socket_path=str(self.socket), password="a secret")
        options = {
            "port": 0,
            "bind": "127.0.0.1",
            "unixsocket": self.socket,
            "tls-port": self.port,
            "tls-cert-file": certificates.server,
            "tls-key-file": certificates.server,
            "tls-ca-cert-file": certificates.authority,
            "tls-auth-clients": "no",
            "tls-replication": "yes",
            "requirepass": "a secret",
            "masterauth": "a secret",
            "repl-diskless-sync-delay": 0,
            "dir": folder,
            "dbfilename": f"{self.port}.rdb",
            "save": "",
        }
        words = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
        command, log = [server_program("redis-server"), *words], folder / f"{self.port}.log"
        super().__init__("Redis", command, log, lambda: listens(self.port))

    def follow(self, primary):
        self.admin.replicaof("127.0.0.1", primary.port)

    def promote(self):
        self.admin.replicaof("NO", "ONE")


def rediss_url(port):
    return f"rediss://:a%20secret@127.0.0.1:{port}/2"
