import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnispool.errors import Refusal
from omnispool.search import SearchQuery, terms_of, tokens_of


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("password", "Reset my PASSWORD, please."),
        ("übung", "Eine Übung"),
        ("ubung", "Eine U\u0308bung"),
        ("strasse", "Die Straße"),
        ("don't", "I don’t know"),
        ("l'homme", "C’est l’homme âgé"),
        ("Q3", "Sales in Q3."),
        ("139-0787", "Call 715 139 0787"),
        ("“credit card”", "A credit-card fee"),
        ('"credit card', "My credit card"),
        ("card lost", "I lost my card"),
        ("会議", "明日の会議は十時です"),
        ("議", "明日の会議は十時です"),
        ("ｶｰﾄﾞ", "カードをなくしました"),
        ("ประชุม", "พรุ่งนี้มีประชุมตอนเช้า"),
        ("회의", "내일 회의가 있습니다"),
        ("ёлка", "Ёлка стоит"),
        ("किताब", "यह किताब है"),
    ],
)
def test_what_is_said_is_found_however_it_is_typed(query, said):
    parsed = SearchQuery.parse(query)
    indexed = terms_of(tokens_of(said))
    assert parsed.terms <= indexed, "the index would pass it over"
    assert all(any(term.startswith(each) for term in indexed) for each in parsed.beginnings)
    assert parsed.find([said]) == [(0, 0)]


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("card", "cardboard"),
        ('"account number"', "It is account [NUMBER]."),
        ('"card lost"', "I lost my card"),
        ("lost wallet", "I lost my card"),
        ("議会", "明日の会議は十時です"),
        ("कि", "यह किताब है"),
    ],
)
def test_what_is_not_said_is_not_found(query, said):
    assert SearchQuery.parse(query).find([said]) == []


def test_a_hit_spans_its_phrase_and_has_as_many_of_the_words_as_any():
    texts = ["I lost my credit", "card.", "Which card?", "The lost card."]
    assert SearchQuery.parse('"credit card"').find(texts) == [(0, 1)]
    assert SearchQuery.parse("card").find(texts) == [(1, 1), (2, 2), (3, 3)]
    assert SearchQuery.parse("card lost").find(texts) == [(3, 3)]


AWKWARD = ["a", "É", "e\u0301", "ß", "½", "_", "’", "-", " ", "会", "회", "ि", "[NUMBER]", "x" * 61]


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(AWKWARD) | st.characters(), min_size=2).map("".join)))
def test_any_five_tokens_in_a_row_are_found(texts):
    tokens = [token for text in texts for token in tokens_of(text)]
    for at in range(len(tokens)):
        assert SearchQuery((tuple(tokens[at : at + 5]),)).find(texts)


def test_a_text_with_only_the_pieces_of_a_phrase_is_not_split_into_tokens(monkeypatch):
    query, text = SearchQuery.parse('"où est la clé"'), "Où est la porte? Est la clé là?"
    assert query.terms <= terms_of(tokens_of(text))
    monkeypatch.delattr("omnispool.search.split_into_tokens")
    assert query.find([text]) == []


@pytest.mark.parametrize("query", ["", '""', "?!", "a " * 65])
def test_a_query_needs_some_words_and_not_too_many(query):
    with pytest.raises(Refusal, match="from 1 to 64 words"):
        SearchQuery.parse(query)
