import pytest

from tests.support.hosting import hosting, transformers_greedy, with_last_second_changed
from tests.support.media import SAMPLE, colour, film, image, noise, tone, wav

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def qwen2_audio(cluster, tmp_path_factory):
    from tests.support.miniatures.qwen import build_qwen2_audio

    folder = tmp_path_factory.mktemp("qwen2_audio")
    reference = build_qwen2_audio(folder)
    small_cache = "engine_cpu.kv_cache_memory_bytes = 300_000_000"
    with hosting(cluster, "qwen2-audio-7b", folder, small_cache) as hosted:
        hosted.reference = reference
        yield hosted


def test_qwen2_audio_takes_any_length_with_the_tokens_that_we_count(qwen2_audio):
    lengths = [1, 160, 320, 8_001, 8_160, 8_321, 8_481, 40_640, 40_740, 43_840, 479_999, 480_000]
    outcomes = qwen2_audio.ask_together([[wav(noise(length / 16_000))] for length in lengths])
    assert [len(outcome.media("audio")[0][0]) for outcome in outcomes] == [
        max(8000, n) for n in lengths
    ]
    assert all(outcome.result.text and not outcome.result.segments for outcome in outcomes)


def test_qwen2_audio_equals_transformers_on_two_clips(qwen2_audio):
    outcome = qwen2_audio.ask(
        wav(noise(2.54)), wav(tone(4)), prompt="Which is louder?", system="Be brief."
    )
    model, processor = qwen2_audio.reference
    assert transformers_greedy(model, processor, outcome) == outcome.completions[0].token_ids
    conversation = [
        {"role": "system", "content": "Be brief."},
        {
            "role": "user",
            "content": [{"type": "audio"}] * 2 + [{"type": "text", "text": "Which is louder?"}],
        },
    ]
    published = processor.apply_chat_template(
        conversation, add_generation_prompt=True, tokenize=False
    )
    assert processor.tokenizer.decode(outcome.requests[0].prompt["prompt_token_ids"]) == published


def test_qwen2_audio_hears_the_last_second_of_a_long_clip(qwen2_audio):
    assert qwen2_audio.notices_difference(*map(wav, with_last_second_changed(45)))


@pytest.mark.parametrize("samples", [480_001, 16_000 * 100])
def test_qwen2_audio_is_asked_window_by_window_with_no_sample_lost(qwen2_audio, samples):
    outcome = qwen2_audio.ask(wav(noise(samples / 16_000)))
    segments = outcome.result.segments
    clips = [len(outcome.media("audio", index)[0][0]) for index in range(len(segments))]
    assert (sum(clips), max(clips) <= 480_000, min(clips) >= 40_000) == (samples, True, True)
    assert [s.start for s in segments] == [0, *(s.end for s in segments[:-1])]
    combining = qwen2_audio.reference[1].tokenizer.decode(
        outcome.requests[-1].prompt["prompt_token_ids"]
    )
    assert all(segment.text in combining for segment in segments)
    assert outcome.result.text == outcome.completions[-1].text
    assert "asked_in_windows" in outcome.warnings


@pytest.mark.slow
def test_qwen2_audio_names_the_sizes_of_what_cannot_fit(qwen2_audio):
    assert len(qwen2_audio.ask(wav(noise(45)), wav(noise(70))).media("audio")) == 5
    error = qwen2_audio.ask(wav(noise(95)), wav(noise(70))).job.error
    assert error.code == "context_exceeded"
    assert all(part in error.message for part in ("95.0 s", "70.0 s", "7 audio items", "holds 5"))


def test_qwen2_audio_says_that_it_cannot_see(qwen2_audio):
    assert "picture_not_seen" in qwen2_audio.ask(film(1, tone(1))).warnings
    error = qwen2_audio.ask(image(colour(9, 9, 9))).job.error
    assert error.code == "unsupported_input"
    assert "can answer about this image" in error.message


@pytest.mark.parametrize("task", ["transcribe", "translate"])
def test_qwen2_audio_transcribes_and_translates(qwen2_audio, task):
    outcome = qwen2_audio.ask(SAMPLE.read_bytes(), task=task, hint="Kew")
    prompt = qwen2_audio.reference[1].tokenizer.decode(
        outcome.requests[0].prompt["prompt_token_ids"]
    )
    assert (task.capitalize() in prompt, "Kew" in prompt) == (True, True)
    assert outcome.result.segments[-1].end == pytest.approx(outcome.result.duration, abs=0.5)
    assert "output_cut_off" in outcome.warnings, "a miniature never stops by itself"


@pytest.mark.slow
def test_qwen2_audio_gets_word_times_though_it_gives_none(qwen2_audio):
    result = qwen2_audio.ask(SAMPLE.read_bytes(), task="transcribe", words=True).result
    words = [word for segment in result.segments for word in segment.words]
    assert "".join(word.word for word in words).replace(" ", "") == result.text.replace(" ", "")
    assert all(0 <= word.start < word.end <= result.duration for word in words)
    assert words and all(0 <= word.probability < 1 for word in words)
