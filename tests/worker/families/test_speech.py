"""Models that omnispool knows only through vLLM's transcription interface."""

import numpy as np
import pytest

from benchmarks.corpus import word_error_rate
from tests.support.hosting import hosting
from tests.support.media import RATE, noise, silence, wav
from tests.support.voices import CHANGE, ONE, TEXT, dialogue

pytestmark = pytest.mark.engine

TRANSCRIBE = {"task": "transcribe", "max_tokens": 300}


@pytest.mark.slow
class TestWhisperAsAnySpeechModel:
    @pytest.fixture(scope="class")
    @classmethod
    def hosted(cls, cluster, tmp_path_factory):
        folder, family = tmp_path_factory.mktemp("speech"), 'family = "speech"'
        with hosting(cluster, "whisper-tiny", folder, family, miniature=False) as hosted:
            yield hosted

    def test_a_long_recording_keeps_its_words_and_their_times(self, hosted):
        sound = np.tile(np.concatenate([ONE, silence(20)]), 3)
        result = hosted.ask(wav(sound), **TRANSCRIBE).result
        assert word_error_rate([" ".join([TEXT] * 3)], [result.text]) < 10
        assert (result.language, result.warnings) == ("en", [])
        starts = [segment.start for segment in result.segments if "river" in segment.text]
        assert starts == pytest.approx(np.arange(3) * len(sound) / 3 / RATE, abs=len(ONE) / RATE)

    def test_it_gets_word_times_and_speakers(self, hosted):
        result = hosted.ask(dialogue(), words=True, speakers=True, **TRANSCRIBE).result
        words = [word for segment in result.segments for word in segment.words]
        before, after = (
            {word.speaker for word in words if (word.start < CHANGE) == side}
            for side in (True, False)
        )
        assert (len(before), len(after), before == after) == (1, 1, False)

    def test_a_hint_reaches_the_model_and_a_language_that_it_lacks_is_named(self, hosted):
        outcome = hosted.ask(wav(ONE), hint="Zoë Katz", language="en", **TRANSCRIBE)
        assert "Zoë Katz" in outcome.requests[-1].prompt["decoder_prompt"]["prompt"]
        assert word_error_rate([TEXT], [outcome.result.text]) < 10
        error = hosted.ask(wav(ONE), language="haw", **TRANSCRIBE).job.error
        assert error.code == "unknown_language"


def test_another_architecture_answers_as_transformers_does(cluster, tmp_path):
    import torch

    from tests.support.miniatures.glm_asr import build_glm_asr

    model, processor = build_glm_asr(tmp_path)
    small_cache = "engine_cpu.kv_cache_memory_bytes = 300_000_000"
    fields = {"task": "transcribe", "voice_detection": False}
    with hosting(cluster, "glm-asr-nano", tmp_path, small_cache) as hosted:
        short = hosted.ask(wav(ONE), hint="Katz", **fields)
        unhinted = hosted.ask(wav(ONE), **fields)
        long = hosted.ask(wav(noise(70)), **fields)
    assert "hint_shortened" in short.warnings
    assert len(short.requests) == len(unhinted.requests)
    heard = {request.prompt["multi_modal_data"]["audio"].tobytes() for request in long.requests}
    assert sum(map(len, heard)) / 4 >= 70 * RATE
    assert max(map(len, heard)) / 4 <= 30 * RATE
    prompt, said = short.requests[0].prompt, short.completions[0].token_ids
    inputs = processor(
        text=[processor.tokenizer.decode(prompt["prompt_token_ids"])],
        audio=[np.array(prompt["multi_modal_data"]["audio"])],
        return_tensors="pt",
    )
    with torch.no_grad():
        output = model.generate(**inputs, max_new_tokens=len(said), do_sample=False)
    assert output[0, -len(said) :].tolist() == said
