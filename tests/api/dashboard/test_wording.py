"""Messages in the words of the dashboard's forms."""

import ast
import re

import pytest

from omnispool.errors import Refusal
from omnispool.jobs.admission import admit
from omnispool.models.catalogue import load_catalogue
from omnispool.schemas.requests import JobOptions, StoredInput
from omnispool_api.dashboard.wording import LABELS, in_plain_words
from tests.support.cluster import ROOT

pytestmark = pytest.mark.lengthy

# A message names these only to a job that has them, and so was made through the API.
ONLY_IF_GIVEN = {"messages", "temperature", "tools"}


def texts_in(*folders):
    """Every string in the source, or piece of an f-string, that is no docstring."""
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_text and node not in docstrings:
                yield node.value


def test_no_message_about_a_job_advises_an_option_that_the_form_lacks():
    lacking = JobOptions.model_fields.keys() - LABELS.keys() - ONLY_IF_GIVEN
    folders = [f"worker/omnispool_worker/{name}" for name in ("pipeline", "media", "families")]
    named = {name for text in texts_in(*folders) for name in re.findall(r"`(\w+)`", text)}
    assert "voice_detection" in named
    assert named & lacking == set()


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        ("`job.questions.0.max_tokens`: Too large.", "“Longest answer”: Too large."),
        ("`replacements.Faddy`: Too long.", "“Replace words”: Too long."),
        ("`columns.id`: Too long.", "“Column of the rows' ids”: Too long."),
        ("Rename the column to `job.start`.", "Rename the column to job.start."),
    ],
)
def test_a_field_inside_another_gets_its_controls_label(message, plain):
    assert in_plain_words(message) == plain


def test_no_message_leaves_its_plural_to_the_reader():
    texts = texts_in("core", "api", "worker", "scheduler")
    assert [text for text in texts if re.search(r"(?<!http)\(s\)", text)] == []


def test_a_question_with_a_translation_is_refused_in_a_whole_sentence(cluster):
    options = JobOptions(task="translate", prompt="Why?")
    inputs = [StoredInput(uri="https://example.com/a.wav")]
    with pytest.raises(Refusal) as refused:
        admit(options, inputs, ["qwen2.5-omni-7b"], load_catalogue(), cluster.settings)
    assert in_plain_words(refused.value.message).startswith(
        "“Question” is for asking about a recording, not a translation."
    )
