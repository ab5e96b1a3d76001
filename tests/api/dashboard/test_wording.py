"""Messages in the words of the dashboard's forms."""

import ast
import re
from functools import cache

import pytest

from omnispool.datasets.rows import WrongColumns
from omnispool.errors import Refusal
from omnispool.jobs.admission import admit
from omnispool.models.catalogue import load_catalogue
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.schemas.requests import JobOptions, StoredInput
from omnispool_api.dashboard.wording import LABELS, in_plain_words
from tests.support.cluster import ROOT

pytestmark = pytest.mark.lengthy

EVERYWHERE = ("core", "api", "worker", "scheduler")
# A message names these only to a request that has them, and so was made through the API.
ONLY_IF_GIVEN = {"messages", "temperature", "tools"}
# So are these, but only outside the code that runs a job, whose messages must never name them.
ONLY_IF_GIVEN_ELSEWHERE = {
    *("tool_choice", "n", "beams", "logprobs", "top_logprobs"),
    *("job", "metadata", "webhook_url", "listing_interval"),
}


@cache
def texts_in(*folders):
    """Every string in the source, or piece of an f-string, that is no docstring."""
    texts = []
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_text and node not in docstrings:
                texts.append(node.value)
    return texts


def names_in(*folders):
    return {name for text in texts_in(*folders) for name in re.findall(r"`(\w+)`", text)}


def test_no_message_about_a_job_advises_an_option_that_the_form_lacks():
    lacking = JobOptions.model_fields.keys() - LABELS.keys() - ONLY_IF_GIVEN
    folders = [f"worker/omnispool_worker/{name}" for name in ("pipeline", "media", "families")]
    named = names_in(*folders)
    assert "voice_detection" in named
    assert named & lacking == set()


def test_no_message_advises_an_option_that_the_forms_lack():
    fields = {*JobOptions.model_fields, *IngestionRequest.model_fields, "q"}
    named = names_in(*EVERYWHERE)
    assert "voice_detection" in named
    assert named & fields - LABELS.keys() - ONLY_IF_GIVEN - ONLY_IF_GIVEN_ELSEWHERE == set()


def test_no_message_takes_one_control_for_two():
    # Both `source` and `manifest` are typed into this box.
    texts = map(in_plain_words, texts_in(*EVERYWHERE))
    assert [text for text in texts if text.count(LABELS["source"]) > 1] == []


@pytest.mark.parametrize(
    ("about", "advice"),
    [
        ("For a folder of recordings", "untick “The folder holds a data set's"),
        ("are read as a data set", "tick “The folder holds a data set's"),
        ("cannot be listed in order", "Name its objects in a manifest."),
    ],
)
def test_advice_on_the_kind_of_source_can_be_followed_in_the_form(about, advice):
    [message] = [text for text in texts_in(*EVERYWHERE) if about in text]
    assert f" {advice}" in in_plain_words(message)


def test_a_column_named_like_a_field_keeps_its_name():
    fault = WrongColumns.lacking("prompt", ["audio"])
    assert "no column 'prompt'." in in_plain_words(fault.message)


def test_no_message_about_a_manifest_puts_its_names_in_backticks():
    # Backticks mark the API's fields, so a column called `prompt` would be shown as “Question”.
    folders = [f"core/omnispool/{name}" for name in ("datasets", "ingestions")]
    folders += [f"scheduler/omnispool_scheduler/ingestions/{n}" for n in ("datasets", "sources")]
    assert [text for text in texts_in(*folders) if re.search(r"(^| )`$", text)] == []


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        ("`job.questions.0.max_tokens`: Too large.", "“Longest answer”: Too large."),
        ("`replacements.Faddy`: Too long.", "“Replace words”: Too long."),
        ("`q` needs some words.", "“Words” needs some words."),
        ("`columns.id`: Too long.", "“Column of the rows' ids”: Too long."),
        ("Rename the column to `job.start`.", "Rename the column to job.start."),
    ],
)
def test_a_field_inside_another_gets_its_controls_label(message, plain):
    assert in_plain_words(message) == plain


def test_no_message_leaves_its_plural_to_the_reader():
    texts = texts_in(*EVERYWHERE)
    assert [text for text in texts if re.search(r"(?<!http)\(s\)", text)] == []


def test_a_question_with_a_translation_is_refused_in_a_whole_sentence(cluster):
    options = JobOptions(task="translate", prompt="Why?")
    inputs = [StoredInput(uri="https://example.com/a.wav")]
    with pytest.raises(Refusal) as refused:
        admit(options, inputs, ["qwen2.5-omni-7b"], load_catalogue(), cluster.settings)
    assert in_plain_words(refused.value.message).startswith(
        "“Question” is for asking about a recording, not a translation."
    )
