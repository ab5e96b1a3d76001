import pytest
from hypothesis import given
from hypothesis import strategies as st

from omnispool.words import split_at_words, split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's well-known, isn't it?", ["It's", "well-known,", "isn't", "it?"]),
        ("Pay $3.50 - or « rien » !", ["Pay", "$3.50 - ", "or", "« rien » !"]),
        ("今日は良い天気です。", ["今日", "は", "良い", "天気", "です。"]),
        ("我们喜欢Python。", ["我们", "喜欢", "Python。"]),
        ("เราไปโรงเรียน", ["เรา", "ไป", "โรงเรียน"]),
        ("학교에 갑니다.", ["학교에", "갑니다."]),
        ("مرحبا بكم، أصدقائي", ["مرحبا", "بكم،", "أصدقائي"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert [word.strip() for word in split_words(text)] == [word.strip() for word in words]


@given(st.text(st.sampled_from("a b,.-'😀録音เา\u0301\u00a0\n") | st.characters(codec="utf-8")))
def test_the_words_are_the_text_and_are_found_in_it_again(text):
    pieces = split_words(text := text.strip())
    assert "".join(pieces) == text
    if text:
        assert split_at_words(text, [piece.strip() for piece in pieces]) == pieces
