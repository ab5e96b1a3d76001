"""Real weights, so these check what the answers say."""

import pytest

from omnispool_cli.acceptance import run_cases
from tests.support.hosting import hosting
from tests.support.media import SHARED, Muxer, colour, needs_recordings, tone, wav

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def smolvlm(cluster, tmp_path_factory):
    with hosting(
        cluster, "smolvlm2-256m", tmp_path_factory.mktemp("smol"), miniature=False
    ) as hosted:
        yield hosted


@needs_recordings
@pytest.mark.parametrize(
    ("video", "word"), [("flower.webm", "flower"), ("car-detection.mp4", "car")]
)
def test_real_videos_are_described(smolvlm, video, word):
    outcome = smolvlm.ask(
        (SHARED / "video" / video).read_bytes(), prompt="What is in this video?", max_tokens=40
    )
    assert word in outcome.result.text.lower()
    assert "sound_not_heard" in outcome.warnings


def test_a_long_video_gives_timed_segments_and_one_answer_in_the_schema(smolvlm):
    muxer = Muxer("mp4")
    muxer.video(
        "libx264",
        [(n, colour(220, 0, 0) if n < 32 else colour(0, 0, 220)) for n in range(44)],
        rate=1,
    )
    schema = {
        "type": "object",
        "properties": {"colour": {"enum": ["red", "green", "blue"]}},
        "required": ["colour"],
        "additionalProperties": False,
    }
    result = smolvlm.ask(
        muxer.finish(), prompt="What colour is the screen?", json_schema=schema, max_tokens=30
    ).result
    first, second = result.segments
    assert (first.start, first.end, second.start, second.end) == (0, 32, 32, 44)
    assert ("red" in first.text.lower(), "blue" in second.text.lower()) == (True, True)
    assert result.parsed["colour"] in ("red", "blue")


def test_audio_alone_is_refused(smolvlm):
    assert smolvlm.ask(wav(tone(1))).job.error.code == "unsupported_input"


@pytest.mark.slow
def test_it_passes_the_check_that_users_run(smolvlm):
    outcomes = list(run_cases(smolvlm.cluster.client, smolvlm.model))
    assert len(outcomes) == 12
    assert [outcome for outcome in outcomes if not outcome[1]] == []
