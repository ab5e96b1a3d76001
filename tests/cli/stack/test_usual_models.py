"""What `omnispool up` runs when no model is named. No engine is started."""

import sys

import pytest

from omnispool.errors import SetupError
from omnispool.models.catalogue import load_catalogue
from omnispool.settings import load_settings
from omnispool_cli.stack import usual_models
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.lifecycle import report_work_without_a_worker
from omnispool_cli.stack.supervisor import Supervisor
from omnispool_worker.gpus import Gpu
from tests.support.databases import add_main_steps, insert_jobs

PARAKEET, BASE, LARGE, HELPER = "parakeet-v3", "whisper-base", "whisper-large-v3", "whisper-tiny"


@pytest.fixture
def choose(tmp_path, monkeypatch, capsys):
    """Chooses on a machine that has the weights in folders, apart from those that are `absent`."""

    def choose(free_gb, gpus=(), absent=()):
        tables = {PARAKEET: "models", BASE: "models", LARGE: "models", HELPER: "helpers"}
        for name in tables.keys() - absent:
            (tmp_path / name).mkdir()
            for file in ("config.json", "model.safetensors"):
                (tmp_path / name / file).write_text("{}")
        entries = [f'[{table}.{n}]\nweights = "{tmp_path / n}"' for n, table in tables.items()]
        (path := tmp_path / "models.toml").write_text("\n".join(entries))
        monkeypatch.setenv("OMNISPOOL_CATALOGUE", str(path))
        monkeypatch.setattr(usual_models, "available_memory", lambda: free_gb * 1e9)
        monkeypatch.setattr(usual_models, "list_gpus", lambda: gpus)
        settings = load_settings(need_database=False)
        names = usual_models.prepare_usual_models(load_catalogue(path), settings)
        return names, capsys.readouterr().err

    return choose


def test_a_cpu_gets_parakeet_and_then_whisper(choose):
    names, said = choose(16)
    assert names == [PARAKEET, BASE]
    assert said.count("already downloaded") == 2
    assert "GB of memory, and 16.0 GB is free" in said
    assert "Too little" not in said


def test_a_gpu_gets_the_large_whisper(choose):
    assert choose(16, gpus=[Gpu("H100", 0, 80 * 10**9)])[0] == [LARGE]


@pytest.mark.parametrize(("free_gb", "may_run_out"), [(6.5, False), (2, True)])
def test_a_small_machine_gets_parakeet_alone_and_is_told_so(choose, free_gb, may_run_out):
    names, said = choose(free_gb)
    assert names == [PARAKEET]
    assert f"Too little memory for {BASE}" in said
    assert ("may run out" in said) == may_run_out


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("free_gb", "absent", "left"), [(7, PARAKEET, BASE), (16, HELPER, BASE), (16, BASE, PARAKEET)]
)
def test_a_model_that_cannot_be_fetched_is_left_out(choose, tmp_path, free_gb, absent, left):
    names, said = choose(free_gb, absent={absent})
    assert names == [left]
    assert "a download of" in said
    assert str(tmp_path / absent) in said.partition("Going on without")[2]


@pytest.mark.lengthy
def test_with_no_model_left_it_fails(choose):
    with pytest.raises(SetupError, match=BASE):
        choose(16, absent={PARAKEET, BASE})


def test_a_later_worker_that_does_not_come_up_leaves_the_rest_running(tmp_path, capsys):
    def component(name, program, is_ready):
        return Component(name, [sys.executable, "-c", program], tmp_path / name, is_ready)

    def interrupt():
        raise KeyboardInterrupt

    supervisor, first = (
        Supervisor(),
        component("first", "import time; time.sleep(60)", lambda: True),
    )
    supervisor.start([first])
    supervisor.add_later(component("second", "exit('Error: No room.')", lambda: False), str)
    supervisor.add_later(component("third", "", interrupt), str)
    try:
        with pytest.raises(KeyboardInterrupt):
            supervisor.supervise()
        assert first.running
    finally:
        supervisor.stop()
    assert "No room.\nGoing on without second" in capsys.readouterr().err


def test_jobs_that_wait_for_a_model_of_an_earlier_start_are_reported(empty, capsys):
    insert_jobs(empty, 2, model=f"'{BASE}'")
    add_main_steps(empty)
    report_work_without_a_worker(empty, [PARAKEET, BASE])
    assert capsys.readouterr().err == ""
    report_work_without_a_worker(empty, [PARAKEET])
    assert f"--model {BASE}" in capsys.readouterr().err
