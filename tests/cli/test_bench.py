import json
import subprocess
from dataclasses import replace

import pytest

from omnispool.models.catalogue import load_catalogue
from omnispool_cli.bench.advice import advise
from omnispool_cli.bench.cpu_time import JOB_PROCESSES, MAIN
from omnispool_cli.bench.service_run import ServiceRun
from omnispool_cli.stack.service_components import OMNISPOOL
from omnispool_worker.engine.parakeet.batching import batch_sizes
from tests.system.test_local_stack import environment_without_a_stack

FULL_GPU = ServiceRun(
    device="cuda",
    jobs=2000,
    seconds=30,
    media_seconds=16_000,
    language="en",
    batch_size=64,
    busy_share=0.99,
    full_share=0.95,
    cache_share=0.2,
    preemptions=0,
    submitting_share=0.3,
    cores=8,
    job_processes=4,
    machine_share=0.5,
    cores_by_role={MAIN: 0.4, JOB_PROCESSES: 1.5},
)
HALF = {"full_share": 0.5}


def entry_after(model_file, name, folder):
    (folder / "models.toml").write_text(model_file)
    return load_catalogue(folder / "models.toml")[name]


@pytest.mark.parametrize(
    ("figures", "limit", "batch"),
    [
        ({}, "room for a larger one", 128),
        ({"cache_share": 0.6}, "room for a larger one", 90),
        ({"cache_share": 0.9}, "holds no more", 64),
        ({"preemptions": 3}, "had to begin again", 48),
        (HALF | {"machine_share": 0.97}, "Up to 16 would fill", 64),
        (HALF | {"cores_by_role": {JOB_PROCESSES: 3.8}}, "JOB_PROCESSES=8", 64),
        (HALF | {"cores_by_role": {MAIN: 0.95}}, "main process", 64),
        (HALF | {"submitting_share": 0.98}, "API process", 64),
        (HALF | {"jobs": 100}, "--seconds", 64),
    ],
)
def test_the_advice_names_the_limit_in_a_model_file_that_loads(tmp_path, figures, limit, batch):
    name = "qwen2.5-omni-7b"
    advice = advise(load_catalogue()[name], replace(FULL_GPU, **figures))
    assert limit in advice.limit
    entry = entry_after(advice.model_file(name, "cuda"), name, tmp_path)
    assert entry.engine_cuda["max_num_seqs"] == batch


def test_the_advice_for_parakeet_is_what_its_engine_takes(tmp_path):
    name = "parakeet-v3"
    advice = advise(load_catalogue()[name], replace(FULL_GPU, cache_share=0))
    assert "cache" not in advice.limit
    assert batch_sizes(entry_after(advice.model_file(name, "cuda"), name, tmp_path))["cuda"] == 128


@pytest.mark.engine
@pytest.mark.slow
def test_the_command_measures_a_real_model(tmp_path):
    command = [*OMNISPOOL, "bench", "whisper-tiny", "--seconds", "8", "--json"]
    output = subprocess.check_output(command, env=environment_without_a_stack(), timeout=580)
    figures = json.loads(output)
    assert figures["jobs"] > 1
    assert figures["bare_vllm_seconds"] > 0
    assert 0 < figures["full_share"] <= figures["busy_share"] <= 1
    assert entry_after(figures["model_file"], "whisper-tiny", tmp_path).engine_cpu["max_num_seqs"]
