import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnispool.errors import Refusal
from omnispool.search.analysis import AnalysedText
from omnispool.search.query import SearchQuery, Text
from omnispool.search.stems import STEMMERS, stem
from omnispool.search.terms import AllOf, StartsWith, terms_of


def meets(condition, terms):
    if isinstance(condition, str):
        return condition in terms
    if isinstance(condition, StartsWith):
        return any(term.startswith(condition.prefix) for term in terms)
    met = (meets(each, terms) for each in condition.conditions)
    return all(met) if isinstance(condition, AllOf) else any(met)


def is_candidate(query, texts, language=None):
    terms = terms_of([(AnalysedText(text), language) for text in texts])
    return meets(SearchQuery.parse(query).condition, terms)


def find(query, texts, language=None):
    hits = SearchQuery.parse(query).find([Text(text, language) for text in texts])
    assert not hits or is_candidate(query, texts, language), "the index would pass it over"
    return hits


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
        ("𠮷", "𠮷野家"),
        ("iphone", "新しいiPhoneです"),
        ("5000円", "料金は５，０００円です"),
        ("Lodz", "Jadę do Łódź"),
        ("soren", "Søren"),
        ("oeuvre", "Une œuvre"),
        ("diyarbakir", "Diyarbakır"),
        ("istanbul", "İstanbul"),
        ("احمد", "أَحمد"),
        ("كتاب", "کتاب"),
        ("میخواهم", "می\u200cخواهم"),
        ("5000", "٥٬٠٠٠"),
        ("5000", "It is $5,000.50 in all"),
        ("6000", "Between 5,000-6,000"),
        ("5550182", "Call 1-415-555-0182"),
        ("0182", "Call 415.555.0182"),
        ("4155550182", "Call +1 (415) 555-0182"),
        ("3,5", "About 3.5"),
        ("1234 5678", "First 5678, and then 1234"),
        ("fi", "The Wi-Fi"),
        ("customer", "The customer's card"),
        ("emails", "An e-mail"),
        ('"wifi password"', "The Wi-Fi password"),
        ('"wi-fi password"', "The WiFi password"),
        ('"pay 5000 dollars now"', "Pay 5,000 dollars now"),
        ('"is 415 555 0182"', "It is 4155550182"),
    ],
)
def test_what_is_said_is_found_however_it_is_typed(query, said):
    assert find(query, [said]) == [(0, 0)]


@pytest.mark.parametrize(
    "forms",
    [
        ["5000", "5,000", "5.000", "5'000", "5 000", "5\u202f000"],
        ["12500", "12,500", "12.500", "12 500"],
        ["1250000", "1,250,000", "1.250.000", "1’250’000", "1 250 000", "12,50,000"],
        ["4155550182", "415-555-0182", "(415) 555-0182", "415.555.0182", "415 555 0182"],
        ["0612345678", "06 12 34 56 78", "06.12.34.56.78", "0-6-1-2-3-4-5-6-7-8", "06, 12, 345678"],
        ["wifi", "Wi-Fi", "wi\u2011fi", "WiFi"],
        ["dont", "don't", "don’t", "donʼt", "don´t"],
        ["usa", "U.S.A."],
        ["covid19", "COVID-19"],
    ],
    ids=lambda forms: forms[0],
)
def test_each_way_to_write_a_word_finds_every_other(forms):
    assert [(a, b) for a in forms for b in forms if not find(a, [f"So {b} it is"])] == []


@pytest.mark.parametrize("said", ["Wi-Fi", "WiFi", "wi fi"])
def test_a_compound_may_be_typed_as_two_words(said):
    assert find("free wi fi", ["It is free", f"The {said} is free"]) == [(1, 1)]


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("en", "refund", "refunds"),
        ("en", "cancelled", "cancelling"),
        ("en", "company", "companies"),
        (None, "refund", "refunded"),
        ("de", "Rechnung", "Rechnungen"),
        ("de", "Haus", "Häuser"),
        ("es", "devolución", "devoluciones"),
        ("es", "devolucion", "devoluciones"),
        ("fr", "rembourser", "remboursées"),
        ("pl", "faktura", "fakturę"),
        ("ru", "красный", "красная"),
        ("el", "λογαριασμός", "λογαριασμού"),
        ("hr", "račun", "računa"),
        ("tr", "kitap", "kitapları"),
        ("ar", "كتاب", "الكتاب"),
        ("hi", "किताब", "किताबें"),
    ],
)
def test_a_word_finds_its_other_forms_unless_it_is_quoted(language, one, other):
    assert find(one, [other], language) == find(other, [one], language) == [(0, 0)]
    assert find(f'"{one}"', [other], language) == find(f'"{other}"', [one], language) == []


def test_each_text_is_stemmed_in_its_own_language_alone():
    texts = [Text("Kinder", language) for language in ("en", "de", "ja")]
    assert SearchQuery.parse("kind").find(texts) == [(1, 1)]
    assert not is_candidate("anda", ["this and that"], "en")


def test_the_library_has_every_stemmer():
    assert all(stem(["word"], stemmer) for stemmer in STEMMERS)


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("card", "cardboard"),
        ('"account number"', "It is account [NUMBER]."),
        ('"card lost"', "I lost my card"),
        ("lost wallet", "I lost my card"),
        ("議会", "明日の会議は十時です"),
        ("कि", "यह किताब है"),
        ("5000", "5,000,000"),
        ("5,000", "5 000 000"),
        ("5000", "50.00"),
        ("5", "5,000"),
        ("35", "3.5"),
        ("125", "0.1250"),
        ("23", "2-3 days"),
        ("1234", "12 [NUMBER] 34"),
        ("4155550182", "415-555-0183"),
        ("meat", "Call me at noon"),
        ('"credit card"', "Two credit cards"),
        ('"were"', "We're here"),
        ('"we\'ll"', "Well, then"),
    ],
)
def test_what_is_not_said_is_not_found(query, said):
    assert find(query, [said]) == []


def test_a_hit_spans_its_phrase_and_has_as_many_of_the_words_as_any():
    texts = ["I lost my credit", "card.", "Which card?", "The lost card."]
    assert find('"credit card"', texts) == [(0, 1)]
    assert find("card", texts) == [(1, 1), (2, 2), (3, 3)]
    assert find("card lost", texts) == [(3, 3)]


AWKWARD = ["a", "É", "e\u0301", "ß", "½", "_", "’", "-", " ", "会", "회", "ि", "[NUMBER]", "x" * 61]
AWKWARD += ["5", ",", ".", "000", "ł", "\u200c"]


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(AWKWARD) | st.characters(), min_size=2).map("".join)))
def test_any_five_tokens_in_a_row_are_found(texts):
    tokens = [token for text in texts for token in AnalysedText(text).tokens]
    for at in range(len(tokens)):
        assert find(f'"{";".join(tokens[at : at + 5])}"', texts)


def test_a_text_with_only_the_pieces_of_a_phrase_is_not_split_into_tokens(monkeypatch):
    query, text = '"où est la clé"', "Où est la porte? Est la clé là?"
    assert is_candidate(query, [text], "fr")
    parsed = SearchQuery.parse(query)
    monkeypatch.delattr("omnispool.search.query.AnalysedText")
    assert parsed.find([Text(text, "fr")]) == []


@pytest.mark.parametrize("query", ["", '""', "?!", "a " * 65])
def test_a_query_needs_some_words_and_not_too_many(query):
    with pytest.raises(Refusal, match="from 1 to 64 words"):
        SearchQuery.parse(query)
