import base64
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omnispool.errors import PermanentFault, Refusal
from omnispool.openai.batch_lines import read_lines, read_request, text_at
from omnispool.openai.calls import media_at

LINES = ['{"custom_id": "día 😀"}', "", '{"custom_id": "b\u2028c"}']


def lines_in(content, longest=100):
    return list(read_lines(io.BufferedReader(io.BytesIO(content)), longest))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_however_it_was_saved_gives_the_same_lines_from_their_places(encoding, ending):
    content = ending.join(LINES).encode(encoding)
    found = {}
    for number, place, text in lines_in(content):
        assert text_at(place, content[place.offset :][: place.length]) == text
        found[number] = read_request(text)[0]
    assert found == {1: "día 😀", 3: "b\u2028c"}


def test_a_line_that_is_too_long_or_not_text_spoils_no_other():
    content = b'{"custom_id": "\xff"}\n' + b"x" * 3_000_000 + b'\n{"custom_id": "c"}'
    broken, long, good = lines_in(content)
    with pytest.raises(Refusal):
        read_request(broken.text)
    assert long.text is None
    assert (good.number, content[good.place.offset :]) == (3, b'{"custom_id": "c"}')


@given(st.binary(min_size=1, max_size=200))
def test_a_data_url_is_read_in_each_way_that_it_is_written(content):
    spellings = [
        base64.b64encode(content),
        base64.urlsafe_b64encode(content).rstrip(b"="),
        base64.encodebytes(content),
        base64.b64encode(content).replace(b"=", b"%3D").replace(b"+", b"%2B"),
    ]
    for data in spellings:
        media = media_at(f"data:image/png;name=a;base64,{data.decode()}", "url")
        assert (media.content, media.extension) == (content, ".png")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\0\0\0\x18ftypmp42" * 9, "not text"),
        ("{}\n".encode("utf-16") + b"\n", "not text"),
        (b"\n" * 600_000, "blank"),
    ],
    ids=["a video", "half a character", "blank lines"],
)
def test_a_file_that_cannot_be_read_to_its_end_is_refused(content, cause):
    with pytest.raises(PermanentFault, match=cause):
        lines_in(content)


def test_a_data_url_cannot_cost_many_times_its_size():
    with pytest.raises(Refusal, match="base64"):
        media_at("data:audio/wav," + "%41" * 1_000_000, "url")
