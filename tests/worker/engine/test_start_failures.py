import subprocess

import pytest

from omnispool.errors import SetupError
from omnispool.models.catalogue import load_catalogue
from omnispool_cli.stack.service_components import OMNISPOOL
from omnispool_worker.engine.start_failures import explaining_failures
from tests.system.test_local_stack import environment_without_a_stack


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("CUDA out of memory. Tried to allocate 2.00 GiB. " + "More words. " * 99, "max_model_len"),
        ("Free memory on device cuda:0 (3/24 GiB) on startup is less than desired", "Stop what"),
        ("The NVIDIA driver on your system is too old (found version 12040).", "driver 580"),
        ("No valid attention backend found for cuda with AttentionSelectorConfig", "TRITON_ATTN"),
        ("CUDA error: no kernel image is available for execution on the device", "float16"),
        ("cannot import name 'X' from 'transformers_modules.abc.processing'", "`revision`"),
        ("Engine core initialization failed. Failed core proc(s): {}", "more memory"),
        ("Something\nnew", "omnispool diagnose whisper-base"),
        ("Failed to find C compiler. Please specify via CC environment", "build-essential"),
        ("Could not find nvcc and default cuda_home='/usr/local/cuda' doesn't exist", "toolkit"),
    ],
)
def test_each_cause_gets_one_short_line_with_its_remedy(error, remedy):
    entry = load_catalogue()["whisper-base"]
    with pytest.raises(SetupError) as raised, explaining_failures(entry):
        raise RuntimeError(error)
    message = raised.value.message
    assert remedy in message.rpartition("). ")[2]
    assert error.split()[0] in message
    assert "\n" not in message
    assert len(message) < 650


@pytest.mark.engine
@pytest.mark.slow
def test_a_local_stack_ends_with_the_cause_and_its_remedy_and_no_traceback(tmp_path):
    (tmp_path / "models.toml").write_text(
        "[models.whisper-tiny.engine]\nmax_num_batched_tokens = 8192\n"
        "[models.whisper-tiny.engine_cpu]\nkv_cache_memory_bytes = 100000000\n"
        "max_num_batched_tokens = 8192"
    )
    environment = environment_without_a_stack()
    environment["OMNISPOOL_CATALOGUE"] = str(tmp_path / "models.toml")
    command = [*OMNISPOOL, "demo", "--model", "whisper-tiny"]
    outcome = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert outcome.returncode == 1
    assert "Traceback" not in outcome.stderr
    last_line = outcome.stderr.splitlines()[-1]
    assert "its cache cannot hold one request" in last_line
    assert "Raise `kv_cache_memory_bytes`" in last_line


@pytest.mark.engine
@pytest.mark.slow
def test_diagnose_starts_an_engine_with_no_services_and_no_compiler(tmp_path):
    environment = environment_without_a_stack() | {"CXX": str(tmp_path / "none")}
    environment["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path)
    command = [*OMNISPOOL, "diagnose", "whisper-tiny"]
    outcome = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=500)
    assert (outcome.returncode, outcome.stderr) == (0, ""), outcome.stdout
    assert "Applied the patch encoder_order" in outcome.stdout
    assert "whisper-tiny started, and passed its canary." in outcome.stdout
