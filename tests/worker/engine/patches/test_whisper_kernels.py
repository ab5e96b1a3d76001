"""The parts of Whisper that we put inside vLLM, without starting an engine."""

from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.engine


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def kernels():
    from vllm.platforms import current_platform

    if not current_platform.is_cpu():
        pytest.skip("These kernels are in vLLM's CPU build only.")
    current_platform.import_kernels()
    from omnispool_worker.engine.patches import whisper_cpu

    return whisper_cpu


def test_int8_is_close_for_loud_and_quiet_rows_whatever_shares_their_batch(torch, kernels):
    weight, bias = torch.randn(96, 128), torch.randn(96) / 1000
    product = kernels.Int8Product(weight)
    litter = [torch.full((96, 1), torch.nan) for _ in range(100)]  # over any memory just freed
    x = torch.randn(2, 50, 128) * torch.logspace(-3, 3, 50)[:, None]
    exact, found = x @ weight.T + bias, product(x, None, bias)
    assert ((found - exact).norm(dim=-1) / exact.norm(dim=-1)).max() < 0.03
    assert torch.allclose(product(x[1, :3], None, bias), found[1, :3])
    del litter


def test_a_zero_point_halves_the_error_on_what_gelu_gives(torch, kernels):
    weight, bias = torch.randint(-63, 64, (96, 512)).float(), torch.randn(96)
    weight[:, 0] = kernels.LARGEST_WEIGHT  # so the weights are exact
    x = torch.nn.functional.gelu(3 * torch.randn(50, 512))
    x[0] = 0
    products = [kernels.Int8Product(weight, symmetric=symmetric) for symmetric in (True, False)]
    plain, shifted = [(each(x, None, bias) - x @ weight.T - bias).norm() for each in products]
    assert shifted < 0.65 * plain


def test_int8_does_not_overflow_at_the_extremes_or_divide_by_zero(torch, kernels):
    weight = torch.tensor([1.0, -1.0, 0.0]).repeat(32)[:, None].expand(-1, 128)
    x = torch.tensor([1.0, -1.0, 0.0])[:, None].expand(-1, 128)
    assert torch.allclose(kernels.Int8Product(weight)(x, None, None), x @ weight.T)


def test_float16_weights_lose_nothing_that_was_stored_as_float16(torch, kernels):
    weight, bias, x = torch.randn(101, 128).half().float(), torch.randn(101), torch.randn(5, 128)
    found = kernels.Float16Product(weight, bias)(x, None, None)
    assert torch.allclose(found, x @ weight.T + bias, atol=1e-4)


def test_the_cpu_has_all_eight_bits_exactly_if_it_has_vnni(torch, kernels):
    has_vnni = "vnni" in Path("/proc/cpuinfo").read_text()
    weight = torch.arange(-127, 128.0).repeat(32, 1)[:, :224].flip(1).contiguous()
    x = torch.eye(224)
    is_exact = torch.allclose(kernels.Int8Product(weight)(x, None, None), weight.T, atol=0.01)
    assert is_exact == has_vnni


@pytest.mark.parametrize(("windows", "length"), [(1, 1500), (3, 750), (2, 128)])
def test_the_encoders_attention_equals_that_of_torch(torch, kernels, windows, length):
    query, key, value = torch.randn(windows, length, 3 * 384).split(384, dim=-1)
    layer = SimpleNamespace(num_heads=6, head_size=64, scale=0.125)
    by_head = [x.reshape(windows, length, 6, 64).transpose(1, 2) for x in (query, key, value)]
    wanted = torch.nn.functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
    assert torch.allclose(kernels.attend(layer, query, key, value), wanted, atol=1e-4)
