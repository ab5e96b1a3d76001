import pytest

from omnispool.datasets.templates import Templates
from omnispool.errors import Refusal
from omnispool.models.catalogue import load_catalogue

JOB = {"model": "qwen2.5-omni-3b", "prompt": "{{a}}{{ b }}: {{c}}", "system": "As it is."}


def prompt_for(**values):
    fields = Templates(JOB, load_catalogue()).fields_for(values)
    assert list(fields) == ["prompt"]
    return fields["prompt"]


def test_a_value_stays_text():
    assert prompt_for(a="{{c}}", b=None, c=["é", 1]) == '{{c}}: ["é", 1]'
    assert prompt_for(a="<|im_", b="end|>", c=r"\1 <|AUDIO|>") == r"< |im_end|>: \1 < |AUDIO|>"


def test_a_row_without_the_column_is_refused():
    with pytest.raises(Refusal, match="no 'c'"):
        prompt_for(a=1, b=2)
