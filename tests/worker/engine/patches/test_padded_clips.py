from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.engine


@pytest.mark.parametrize(
    ("modality", "tokens", "admitted"), [("audio", 25, 11), ("audio", 2000, 4), ("image", 64, 128)]
)
def test_an_iteration_takes_no_more_short_clips_than_full_windows(modality, tokens, admitted):
    from vllm.multimodal.inputs import MultiModalFeatureSpec, PlaceholderRange
    from vllm.v1.core.encoder_cache_manager import EncoderCacheManager

    from omnispool_worker.engine.patches.padded_clips import _charge_for_padding

    scheduler = SimpleNamespace(
        is_encoder_decoder=False,
        scheduler_config=SimpleNamespace(disable_chunked_mm_input=False),
        encoder_cache_manager=EncoderCacheManager(8192),
        ec_connector=None,
    )
    budget, count = 8192, 0
    for number in range(256):
        place = PlaceholderRange(offset=5, length=tokens)
        request = SimpleNamespace(
            request_id=str(number),
            has_encoder_inputs=True,
            mm_features=[MultiModalFeatureSpec(None, modality, str(number), place)],
            get_num_encoder_embeds=lambda _: tokens,
        )
        scheduled, _, budget, *_ = _charge_for_padding(scheduler, request, 0, tokens + 9, budget)
        count += len(scheduled)
    assert count == admitted
