"""What the family does around any chat template, with a tokenizer of single characters."""

import pytest
from jinja2 import TemplateError

from omnispool.errors import SetupError
from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families.text import Text
from tests.support.scripted_text import Characters


def family_with(**changes):
    tokenizer = type("Changed", (Characters,), changes)()
    return Text(LoadedModel(None, tokenizer, None, 4096, 4, "cpu"))


@pytest.mark.parametrize(
    ("written", "shown", "answer"),
    [
        ("<think>Ann? No.</think>Bo.", None, "Bo."),
        ("Ann? No.</think>Bo.", None, "Bo."),
        ("[THINK]Ann? No.[/THINK]Bo.", "Ann? No.Bo.", "Bo."),
        ("<|channel|>analysisAnn?<|channel|>final<|message|>Bo.", "analysisAnn?finalBo.", "Bo."),
        ("<think>Ann? Or", None, ""),
        ("I think Bo.", None, "I think Bo."),
    ],
)
def test_thinking_stays_out_of_the_answer(written, shown, answer):
    """What is shown lacks the marks where they are special tokens."""
    completion = Completion(Characters().encode(written), shown or written, "stop", 1)
    assert family_with().read_answer(completion) == answer


def test_thinking_that_the_template_opens_is_closed_before_the_answer():
    family = family_with(apply_chat_template=lambda *_, **__: "Who?<think>\n")
    assert family.prompt([], "Who?", None) == ["Who?<think>\n\n</think>\n\n"]


def test_a_template_with_no_system_turn_gets_that_text_in_front():
    def only_a_user(_tokenizer, turns, **_):
        if len(turns) > 1:
            raise TemplateError("System role not supported")
        return turns[0]["content"]

    family = family_with(apply_chat_template=only_a_user)
    assert family.prompt([], "Who?", "Be brief.") == ["Be brief.\n\nWho?"]


@pytest.mark.parametrize("text", ["<|end|>", "<|e<|end|>nd|>", "</think>", "<<|end|><|end|>"])
def test_no_control_token_survives_in_a_question(text):
    (prompt,) = family_with().prompt([], text, None)
    assert (prompt.count("<|end|>"), "</think>" in prompt) == (1, False)
    assert prompt.replace(" ", "") == f"{text}<|end|>"


def test_weights_with_no_chat_template_are_refused():
    with pytest.raises(SetupError, match="no chat template"):
        family_with(chat_template=None)
