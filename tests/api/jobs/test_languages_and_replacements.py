import pytest

from omnispool.errors import Refusal
from tests.support.media import tone, wav
from tests.support.scripted import script


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"languages": ["en", "klingon"]}, "languages"),
        ({"languages": ["en", "es"], "language": "de"}, "languages"),
        ({"languages": ["en"], "model": "scripted-chat"}, "languages"),
        ({"replacements": {" ": "a"}}, "replacements"),
        ({"replacements": ["a"]}, "replacements"),
        ({"replacements": {"a": "b"}, "prompt": "Why?", "model": "scripted-chat"}, "replacements"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(cluster, fields, param):
    with pytest.raises(Refusal) as caught:
        cluster.client.submit("s3://media/a.wav", **fields)
    assert (caught.value.status, caught.value.param) == (422, param)


def test_both_go_through_a_form_and_replacements_reach_every_format(service, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav(tone(2)))
    fields = {"languages": ["Spanish, en-GB"], "replacements": {"faddy koon": "Fatty Coon"}}
    client = service.client
    job = client.wait(client.submit(path, **fields, **script(say="Faddy Koon came.")).id, 60)
    assert job.languages == ["en", "es"]
    assert job.result.text == "Fatty Coon came."
    assert "Fatty Coon came." in client.result(job.id, "srt")
