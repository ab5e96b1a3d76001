import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.lengthy


def test_schemathesis_finds_no_server_error(cluster, tmp_path):
    """Against an API of its own whose jobs wait for a model that nobody hosts."""
    key = cluster.new_key("fuzzer", requests_per_minute=0)[0]
    api, url = cluster.another_api(models="unhosted", allowed_networks="")
    # Nothing made up by the fuzzer may ever be fetched or called, so the scheduler is away too.
    with cluster.without(cluster.main_scheduler), cluster.running(api):
        try:
            outcome = subprocess.run(
                [
                    *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"),
                    *("--header", f"Authorization: Bearer {key}", "--checks", "not_a_server_error"),
                    *(
                        "--phases",
                        "examples,coverage,fuzzing",
                        "--max-examples",
                        "40",
                        "--seed",
                        "1",
                    ),
                    *("--request-timeout", "70", "--generation-database", "none"),
                ],
                capture_output=True,
                text=True,
                cwd=tmp_path,
            )
        finally:
            cluster.sql("DELETE FROM jobs WHERE owner = 'fuzzer'")
    assert outcome.returncode == 0, outcome.stdout[-6000:]
