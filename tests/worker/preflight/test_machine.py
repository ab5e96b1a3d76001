import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from omnispool_worker.engine import configuration
from omnispool_worker.families import FAMILIES
from omnispool_worker.preflight import machine
from tests.support.gpus import install_nvcc, install_nvidia_smi

H100, V100 = ("NVIDIA H100", 81559, 0, 9.0), ("Tesla V100", 16384, 0, 7.0)
needs_gcc = pytest.mark.skipif(not shutil.which("g++"), reason="Install gcc and g++.")


@pytest.fixture
def problems(tmp_path, monkeypatch):
    """Returns what `doctor` finds wrong on a machine with these cards and vLLM's GPU build."""
    monkeypatch.setattr(machine, "is_cpu_build", lambda: False)
    monkeypatch.setattr(machine, "_PACKAGES_OF_CUDA_13", ["pytest"])

    def problems(*cards, **options):
        install_nvidia_smi(tmp_path, monkeypatch, *cards, **options)
        return {found.subject: found for found in machine.check_device() if found.level != "ok"}

    return problems


def test_an_old_driver_is_named_with_its_remedy(problems, monkeypatch):
    finding = problems(H100, driver="550.54.15")["GPU"]
    assert (finding.level, "580" in finding.remedy) == ("failed", True)
    monkeypatch.setenv("VLLM_ENABLE_CUDA_COMPATIBILITY", "1")
    assert "GPU" not in problems(H100, driver="550.54.15")


def test_a_card_that_is_too_old_fails_if_the_engine_would_take_it(problems):
    assert problems(V100, H100)["GPU 0"].level == "failed"
    assert problems(H100, V100)["GPU 1"].level == "warning"
    assert "GPU 0" not in problems(("Tesla T4", 15360, 0, 7.5))


@needs_gcc
def test_a_missing_compiler_or_header_is_named_with_its_packages(problems, tmp_path, monkeypatch):
    assert problems(H100) == {}
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    without_headers = problems(H100)["Compiler"]
    assert (without_headers.level, "Python.h" in without_headers.detail) == ("failed", True)
    assert f"python3.{sys.version_info.minor}-dev" in without_headers.remedy
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "gcc is not installed" in problems(H100)["Compiler"].detail


@pytest.fixture
def environment(monkeypatch):
    """Returns what vLLM would start with, under a service manager that sets only `variables`."""

    def environment(build, family="text", **variables):
        monkeypatch.setattr(configuration, "is_cpu_build", lambda: build == "cpu")
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", prepared := {"PATH": "/usr/bin:/bin"} | variables)
            configuration.prepare_environment(FAMILIES[family].environment)
        return prepared

    return environment


@pytest.mark.parametrize(("release", "is_used"), [(None, False), ("11.5", False), ("13.0", True)])
def test_a_gpu_needs_no_cuda_toolkit(environment, tmp_path, monkeypatch, release, is_used):
    install_nvcc(tmp_path, monkeypatch, release)
    prepared = environment("cuda", CUDA_HOME=str(tmp_path))
    assert prepared["VLLM_USE_FLASHINFER_SAMPLER"] == "0"
    for name in ("VLLM_USE_DEEP_GEMM", "VLLM_ALLREDUCE_USE_FLASHINFER"):
        assert prepared.get(name) == (None if is_used else "0")
    assert shutil.which("ninja", path=prepared["PATH"])


@needs_gcc
def test_a_cpu_compiles_nothing_where_it_cannot(environment, tmp_path):
    assert environment("cpu", PATH=str(tmp_path))["TORCH_COMPILE_DISABLE"] == "1"
    assert "TORCH_COMPILE_DISABLE" not in environment("cpu", PATH=os.environ["PATH"])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_guard_against_swapped_audio_gets_the_runner_that_it_patches(environment, family):
    prepared = environment("cuda", family, VLLM_USE_V2_MODEL_RUNNER="1")
    is_guarded = "encoder_order" in FAMILIES[family].vllm_changes.patches
    assert prepared["VLLM_USE_V2_MODEL_RUNNER"] == ("0" if is_guarded else "1")


def test_version_skew_fails_unless_it_is_allowed(monkeypatch):
    assert {finding.level for finding in machine.check_versions(False)} == {"ok"}
    monkeypatch.setitem(machine.TESTED, "transformers", "4.0.0")
    for allowed, level in ((False, "failed"), (True, "warning")):
        (skewed,) = [found for found in machine.check_versions(allowed) if found.level != "ok"]
        assert (skewed.level, "install-engine" in skewed.remedy) == (level, True)


def test_a_report_names_the_card_and_the_variables_but_no_secret(tmp_path, monkeypatch):
    install_nvidia_smi(tmp_path, monkeypatch, H100)
    monkeypatch.setenv("VLLM_USE_DEEP_GEMM", "1")
    for name in ("VLLM_API_KEY", "HF_TOKEN", "OMNISPOOL_DATABASE_URL"):
        monkeypatch.setenv(name, "hunter2")
    report = "\n".join(machine.describe_machine())
    assert "NVIDIA H100, capability 9.0, driver 580" in report
    assert "VLLM_USE_DEEP_GEMM=1" in report
    assert "hunter2" not in report


def test_doctor_checks_the_gpu_before_the_engine_is_installed(tmp_path, monkeypatch):
    install_nvidia_smi(tmp_path, monkeypatch, V100)
    program = (
        "import sys; sys.modules.update(av=None, vllm=None, soxr=None)\n"
        "from omnispool_worker.preflight import machine; machine.is_cpu_build = lambda: False\n"
        "from omnispool_cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, "doctor", "--data-dir", tmp_path]
    outcome = subprocess.run(command, capture_output=True, text=True)
    assert (outcome.returncode, outcome.stderr) == (1, "")
    assert "compute capability 7.0" in outcome.stdout
    assert "Run: omnispool install-engine" in outcome.stdout.splitlines()[-1]
