"""`start` and `end`, through the service."""

import pytest

from omnispool.errors import Refusal
from tests.support.media import scale, wav
from tests.support.scripted import script

SOUND, _ = scale(12)


@pytest.fixture
def run(service, tmp_path):
    (path := tmp_path / "scale.wav").write_bytes(wav(SOUND))

    def run(**fields):
        job = service.client.submit(path, **script(each_tone=True), **fields)
        return service.client.wait(job.id, 60)

    return run


def test_only_the_range_is_transcribed_and_its_times_are_the_files(run):
    result = run(start=19.5, end=29.5).result
    assert result.text == "1040 Hz 1050 Hz"
    assert result.segments[0].start == pytest.approx(20, abs=0.5)
    assert result.segments[-1].end <= 29.5
    assert result.duration == 10


def test_an_end_past_the_file_reads_to_its_end(run):
    assert run(start=54.5, end=3600).result.duration == 5.5


@pytest.mark.parametrize("start", [60, 61, 90_000])
def test_a_range_outside_the_file_fails_with_its_length(run, start):
    error = run(start=start).error
    assert error.code == "range_outside_media"
    assert "'scale.wav' is 60.00 s long" in error.message


@pytest.mark.parametrize("fields", [{"start": 5, "end": 5}, {"end": 0}, {"start": -1}], ids=str)
def test_an_empty_range_is_refused(run, fields):
    with pytest.raises(Refusal) as caught:
        run(**fields)
    assert caught.value.param == list(fields)[-1]
