from omnispool_worker.engine.configuration import GIB
from omnispool_worker.engine.cpu_cache import cache_bytes_on_cpu
from tests.support.gpus import hollow_model
from tests.worker.engine.test_gpu_plan import QWEN3_8B

WHISPER_BASE = {"d_model": 512, "decoder_layers": 6, "encoder_ffn_dim": 2048}


def test_a_small_model_gets_a_cache_that_follows_its_batch(tmp_path):
    folder = hollow_model(tmp_path, WHISPER_BASE | {"max_source_positions": 1500}, {"all": 7e7})
    small, usual, large = (
        cache_bytes_on_cpu(folder, {"max_model_len": 448, "max_num_seqs": batch})
        for batch in (10, 30, 1000)
    )
    assert 3 * small == usual < GIB
    assert large == 2 * GIB


def test_one_request_of_a_large_model_always_fits(tmp_path):
    arguments = {"max_model_len": 32768, "max_num_seqs": 32}
    one_request = 32768 * 36 * 2 * 8 * 128 * 4
    cache = cache_bytes_on_cpu(hollow_model(tmp_path, *QWEN3_8B), arguments)
    assert one_request < cache < 1.1 * one_request
