import pytest

from omnispool.models.thresholds import Thresholds
from omnispool_worker.pipeline.transcription.checks import check_passages
from omnispool_worker.pipeline.transcription.recognizer import Passage, Recognition
from tests.support.listener import SENTENCES, voice_with_pauses


@pytest.mark.parametrize(
    ("reply_starts", "problems"), [(5.5, [("few_words", (0, 6.496))]), (3.5, [])]
)
def test_few_words_across_a_long_silence_suggest_a_skipped_reply(reply_starts, problems):
    window = voice_with_pauses((0, 3), (reply_starts, reply_starts + 1))
    recognition = Recognition(window, [Passage(window, SENTENCES[0], [], [])])
    findings = check_passages(recognition, Thresholds())
    assert [(finding.problem, finding.window.bounds) for finding in findings] == problems
