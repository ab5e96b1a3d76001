"""Asks a text model about a transcript, for a job's `questions` or a `job://` input."""

import asyncio
from functools import partial

from omnispool.errors import Code, PermanentFault
from omnispool.jobs.answer_schemas import parse_answer
from omnispool.schemas.results import Notice, Result, Usage, WarningCode
from omnispool.text import clock
from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.pipeline.attempt import AskedTranscript, Attempt, all_of
from omnispool_worker.pipeline.questions.answer_generator import AnswerGenerator
from omnispool_worker.pipeline.questions.json_from_words import json_from_words
from omnispool_worker.pipeline.questions.presets import chapters_schema, timed_chapters
from omnispool_worker.pipeline.questions.results import check_grammar, result_of
from omnispool_worker.pipeline.questions.sampling import Answer
from omnispool_worker.pipeline.questions.task import family_of
from omnispool_worker.pipeline.questions.transcript_lines import Line, cut_into_pieces, lines_of

# A piece of a long transcript takes a fixed share of the context rather than all the room left.
# Different questions then get the same pieces, which the engine's prefix cache can reuse.
_SHARE_FOR_A_PIECE = 0.6
_LEAST_PIECE_TOKENS = 128
# This many tokens of the context are kept spare, since the transcript's lines are tokenised
# separately and may have a few more tokens when joined.
_SLACK_TOKENS = 32


async def ask_about_transcript(attempt: Attempt, asked: AskedTranscript) -> Result:
    """Answers the question, piece by piece if the transcript is too long for one request."""
    spec, family = attempt.spec, family_of(attempt)
    lines = await asyncio.to_thread(lines_of, asked.result, spec.start, spec.end)
    if not lines:
        where = "" if attempt.wanted.is_whole else " between `start` and `end`"
        message = f"The transcript has no words{where}, so there is nothing to ask about."
        raise PermanentFault(Code.EMPTY_TRANSCRIPT, message)
    attempt.allow_time_for(asked.result.duration)
    await check_grammar(attempt)
    is_chapters = asked.preset == "chapters"
    generator = AnswerGenerator(attempt, family, _needs_words_first(attempt) and not is_chapters)
    pieces = await asyncio.to_thread(_pieces, lines, generator, family)
    ask = _chapters if is_chapters else _answer
    result, answers = await ask(attempt, generator, pieces)
    if len(pieces) > 1:
        message = (
            f"The transcript is too long for one request to {attempt.entry.name}, so it was asked "
            f"about in {len(pieces)} pieces, and their answers were combined."
        )
        result.warnings.append(Notice(code=WarningCode.ASKED_IN_WINDOWS, message=message))
    result.warnings += [notice for answer in answers for notice in answer.notices]
    result.usage = sum((answer.usage for answer in answers), Usage())
    return result


def _needs_words_first(attempt: Attempt) -> bool:
    spec = attempt.spec
    return attempt.entry.words_before_json and spec.json_schema is not None and not spec.messages


def _text_of(lines: list[Line]) -> str:
    return "".join(map(str, lines))


def _pieces(lines: list[Line], generator: AnswerGenerator, family: ChatFamily) -> list[list[Line]]:
    def count(text: str) -> int:
        return family.count(family.prompt([], text, None)) - frame

    frame = family.count(family.prompt([], "", None))
    room = generator.room_for_a_transcript() - _SLACK_TOKENS
    if count(_text_of(lines)) <= room:
        return [lines]
    if room < _LEAST_PIECE_TOKENS:
        raise PermanentFault(
            Code.CONTEXT_EXCEEDED,
            f"The question leaves no room for the transcript in the {family.model.context_tokens} "
            "tokens of a request. Shorten the prompt or the schema, or lower `max_tokens`.",
        )
    usual = int(_SHARE_FOR_A_PIECE * family.model.context_tokens)
    # Add a token for the line break, which some chat templates trim from the end of a message.
    return cut_into_pieces(lines, min(room, usual), lambda line: count(line) + 1)


async def _answer(
    attempt: Attempt, generator: AnswerGenerator, pieces: list[list[Line]]
) -> tuple[Result, list[Answer]]:
    schema, notes = attempt.spec.json_schema, []
    if len(pieces) == 1:
        answers = [await generator.about_transcript(_text_of(pieces[0]))]
    else:
        notes = await all_of(
            [generator.about_piece(_text_of(each), each[0].start, each[-1].end) for each in pieces]
        )
        answers = [*notes, *await generator.combine(notes)]
    if schema is not None and _needs_words_first(attempt):
        answers += await json_from_words(attempt, family_of(attempt), schema, answers[-1].text)
    result = await result_of(attempt, answers[-1])
    result.segments = [note.segment for note in notes]
    return result, answers


async def _chapters(
    attempt: Attempt, generator: AnswerGenerator, pieces: list[list[Line]]
) -> tuple[Result, list[Answer]]:
    schemas = list(map(chapters_schema, pieces))
    answers = await all_of(list(map(generator.about_transcript, map(_text_of, pieces), schemas)))
    chosen = []
    for answer, schema in zip(answers, schemas, strict=True):
        parsed = await attempt.budgets.use_limited_process(
            partial(parse_answer, answer.text, schema)
        )
        chosen += parsed["chapters"]
    chapters = timed_chapters(chosen, [line for piece in pieces for line in piece])
    text = "\n".join(f"{clock(chapter['start'])} {chapter['title']}" for chapter in chapters)
    return Result(text=text, parsed={"chapters": chapters}, duration=0, inputs=[]), answers
