"""The tutorial on calls, with real models on real calls."""

import csv
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import pytest

from omnispool_cli.acceptance import run_cases
from tests.support.cluster import start_cluster
from tests.support.docs import examples
from tests.support.media import SHARED, needs_recordings
from tests.support.stored_text import everything_stored

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(1800), needs_recordings]

MODELS = ("whisper-base", "smollm2-360m")
REASON_BY_WORD = {
    "password": "reset password",
    "appointment": "schedule appointment",
    "transfer": "transfer money",
    "hours": "branch hours",
    "card": "replace card",
}
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@dataclass
class Call:
    """What the reference transcript says."""

    caller: str
    agent: str
    reason: str
    number: str

    @classmethod
    def read(cls, recording):
        with recording.with_suffix(".turns.tsv").open() as file:
            turns = list(csv.DictReader(file, delimiter="\t"))
        caller, agent = (
            " ".join(turn["text"] for turn in turns if turn["speaker"].startswith(role))
            for role in ("caller", "agent")
        )
        number = re.search(rf"(?:(?:{'|'.join(DIGITS)}) ){{7,}}", caller)
        return cls(
            re.search(r"name is (\w+ \w+)", caller)[1],
            re.search(r"name is (\w+)", agent)[1],
            next(reason for word, reason in REASON_BY_WORD.items() if word in caller),
            "".join(str(DIGITS.index(word)) for word in number[0].split()) if number else "",
        )

    def is_private(self, word):
        digits = re.sub(r"\D", "", word)
        is_a_name = word.strip(".,?!").lower() in [*self.caller.split(), self.agent]
        return is_a_name or (len(digits) > 2 and digits in self.number)


@contextmanager
def real_service(path):
    with start_cluster(path, MODELS, {"OMP_WAIT_POLICY": "PASSIVE"}) as cluster:
        cluster.start(cluster.scheduler())
        for model in MODELS:
            cluster.start(cluster.worker(model, None))
        yield cluster


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {Path(row["uri"]).name: row for row in csv.DictReader(file)}


def check_nothing_private_is_stored(cluster, calls):
    names = {word for call in calls.values() for word in [*call.caller.split(), call.agent]}
    numbers = [call.number for call in calls.values() if call.number]
    assert len(names) > 5 and numbers
    private = "|".join([rf"\b(?:{'|'.join(names)})\b", *(r"\D{0,3}".join(n) for n in numbers)])
    stored = everything_stored(cluster, "out/")
    assert "[NAME]" in stored["jobs"] and "s3://media/out/_answers.csv" in stored
    assert {
        name: found for name, text in stored.items() if (found := re.findall(private, text, re.I))
    } == {}


def count_words(call, plain, redacted):
    """Returns the private words that are left and all of them, then the same for others hidden."""
    words, kept = plain.split(), set()
    for first, _, size in SequenceMatcher(
        None, words, redacted.split(), False
    ).get_matching_blocks():
        kept.update(range(first, first + size))
    private = {index for index, word in enumerate(words) if call.is_private(word)}
    others = set(range(len(words))) - private
    return len(private & kept), len(private), len(others - kept), len(others)


def spoken(cluster, uri):
    return " ".join(segment["text"] for segment in json.loads(cluster.read(uri))["segments"])


def test_the_tutorial_gives_right_answers_and_leaves_nothing_private(tmp_path):
    recordings = sorted((SHARED / "conversations").glob("hvb-*.flac"))
    calls = {path.name: Call.read(path) for path in recordings}
    (folder := tmp_path / "calls").mkdir()
    for path in recordings:
        (folder / path.name).symlink_to(path)
    upload, ask, hide, search = examples("quickstart.md", "sh", "From calls to a table of answers")
    write_questions, ingest, ask = ask.partition("omnispool ingest")

    with real_service(tmp_path / "stack") as cluster:
        client = cluster.client

        def run(commands):
            path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
            variables = os.environ | {"PATH": path, "OMNISPOOL_DATA_DIR": str(cluster.folder.path)}
            shell = ["sh", "-ec", commands]
            return subprocess.check_output(shell, cwd=tmp_path, env=variables, text=True)

        # The redacted run first, so that all that is stored can be read.
        run(upload + write_questions + hide)
        check_nothing_private_is_stored(cluster, calls)
        hidden = rows_of(tmp_path / "hidden.csv")
        assert all(row["summary"] and row["call.reason"] for row in hidden.values())
        assert len(run(search).splitlines()) > len(calls)

        heard = []
        for name, row in hidden.items():
            (copy := tmp_path / "copy.flac").write_bytes(
                b"".join(client.redacted_audio(row["job_id"]))
            )
            words = client.wait(client.submit(copy).id, 300).result.text.split()
            assert len(words) > 30
            heard += filter(calls[name].is_private, words)
        assert heard == []

        run(ingest + ask)
        right = [
            (row["call.caller"].lower(), row["call.reason"])
            == (calls[name].caller, calls[name].reason)
            for name, row in rows_of(tmp_path / "open.csv").items()
        ]
        counts = [
            count_words(
                call, *(spoken(cluster, f"s3://media/{p}/{name}.json") for p in ("open", "out"))
            )
            for name, call in calls.items()
        ]
        missed, private, over_hidden, others = map(sum, zip(*counts, strict=True))
        print(f"Right: {sum(right)} of {len(right)}. Missed: {missed} of {private} private words.")
        print(f"Also hidden: {over_hidden} of {others} other words.")
        assert (len(right), missed) == (5, 0)
        assert sum(right) >= 4
        assert over_hidden < 0.03 * others

        outcomes = list(run_cases(client, "smollm2-360m"))
        assert outcomes and [outcome for outcome in outcomes if not outcome[1]] == []
