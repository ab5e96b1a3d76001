import pytest

from omnispool.errors import Refusal
from omnispool.formats.table import render
from omnispool.schemas.results import Result


def test_an_unknown_format_is_refused_by_name():
    with pytest.raises(Refusal, match="no format 'doc'"):
        render(Result(text="Hello", duration=1, inputs=[]), "doc")
