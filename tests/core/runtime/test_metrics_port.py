import httpx
import pytest

from omnispool.runtime.metrics import serve_metrics
from omnispool.settings import Settings
from omnispool_cli.stack.folder import free_port


@pytest.mark.parametrize(
    ("token", "header", "status"),
    [
        (None, None, 200),
        ("sesame", "Bearer sesame", 200),
        ("sesame", "bearer sesame", 200),
        ("sesame", None, 401),
        ("sesame", "Bearer sesam", 401),
        ("sesame", "Basic sesame", 401),
        ("sesame", "Bearer sésame", 401),
    ],
)
def test_metrics_need_the_token_if_one_is_set_and_probes_never_do(token, header, status):
    port = free_port()
    settings = Settings(database_url="postgresql://unused", metrics_port=port, metrics_token=token)
    serve_metrics(settings, {"/healthz": lambda: True, "/readyz": lambda: False})
    headers = {"Authorization": header.encode()} if header else {}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers) as http:
        for path in ("/metrics", "/"):
            reply = http.get(path)
            assert (reply.status_code, "omnispool_" in reply.text) == (status, status == 200)
        assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
