from hypothesis import given
from hypothesis import strategies as st

from omnispool.schemas.results import Choice
from omnispool.store.jobs.drafts import Piece
from omnispool_api.jobs.answer_streams import AnswerPosition

TRY = st.lists(st.tuples(st.text("ab", min_size=1, max_size=2), st.booleans()), max_size=6)


@given(st.lists(TRY, max_size=4), st.text("ab"))
def test_a_client_only_ever_holds_the_beginning_of_one_answer(tries, final):
    """Each try is a list of pieces, each with whether it is lost on the way."""
    position, held, answers = AnswerPosition(), "", []
    for pieces in tries:
        answers.append("".join(text for text, _ in pieces))
        for number, (text, is_lost) in enumerate(pieces):
            piece = Piece(choice=0, draft=str(len(answers)), number=number, text=text)
            for delta in position.after_pieces([] if is_lost else [(1, piece)]):
                held = ("" if delta.first else held) + delta.text
                assert any(answer.startswith(held) for answer in answers)
    for delta in position.after_result([Choice(text=final)]):
        assert not (delta.first and held and final.startswith(held)), "it could have gone on"
        held = ("" if delta.first else held) + delta.text
    assert held == final
