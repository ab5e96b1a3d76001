"""Builds the requests for a job's question, and combines the answers about long inputs.

An input that is too long for one request is asked about part by part. The answer about a part is
called a note, and the notes are then combined into the final answer.
"""

import asyncio
import json
import re
from dataclasses import replace
from datetime import timedelta
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.jobs.answer_options import DEFAULT_ANSWER_TOKENS, must_call_a_tool, schema_of_a_call
from omnispool.schemas.results import Notice, WarningCode
from omnispool.storage.uris import owner_tag
from omnispool_worker.families.chat import ChatFamily, Prompt, with_context
from omnispool_worker.media.video.scenes import Scene
from omnispool_worker.pipeline.attempt import Attempt, all_of
from omnispool_worker.pipeline.questions.choices import ChoiceReader
from omnispool_worker.pipeline.questions.conversations import (
    conversation_about,
    conversation_ending_in,
)
from omnispool_worker.pipeline.questions.sampling import Answer, Sampler
from omnispool_worker.pipeline.questions.tools import offered_tools

_SAMPLING_OPTIONS = {"top_p", "frequency_penalty", "presence_penalty"}
# Make the grammar put spaces after commas and colons, as in most JSON that models are trained on.
# Small models answer far worse when forced to write compact JSON.
_SPACED_JSON = {"x-guidance": {"item_separator": ", ", "key_separator": ": "}}
# Let the grammar accept any white space, for OpenAI's `json_object` format. If a newline after `{`
# is forbidden, a model sometimes writes a garbled first key that starts with `":`.
_JSON_IN_ANY_LAYOUT = {"x-guidance": {"whitespace_flexible": True}}


def without_control_tokens(text: str, reserved: list[re.Pattern[str]]) -> str:
    """Removes control tokens from what a model wrote or read, before it goes into a prompt."""
    while found := next(filter(None, (pattern.search(text) for pattern in reserved)), None):
        text = f"{text[: found.start()]} {text[found.end() :]}"
    return text


class AnswerGenerator:
    """Builds the prompts for one job's question, and sends them to the model."""

    def __init__(self, attempt: Attempt, family: ChatFamily, in_words: bool = False) -> None:
        """With `in_words`, the job's JSON schema is ignored and the model answers in plain text."""
        self._attempt, self._family, self._spec = attempt, family, attempt.spec
        self._in_words, self._tools = in_words, offered_tools(attempt.spec, attempt.entry)
        if in_words:
            self._spec = self._spec.model_copy(update={"json_schema": None, "stop": None})
        context = family.model.context_tokens
        self._answer_tokens = self._spec.max_tokens or min(DEFAULT_ANSWER_TOKENS, context // 4)
        self._wants_any_object = self._spec.messages and self._spec.json_schema == {
            "type": "object"
        }
        # Text appended to the user's question. `_additions` is for the intermediate notes on parts
        # of a long input. The final answer's version also says what format to answer in.
        self._additions = with_context("", self._spec)
        self._final_additions = self._additions + self._form_of_the_answer()
        self._question = (self._spec.question or "") + self._additions
        self._final_question = (self._spec.question or "") + self._final_additions

    def _form_of_the_answer(self) -> str:
        if must_call_a_tool(self._spec):
            return '\nAnswer with a call of a tool, as JSON with its "name" and "arguments".'
        # Leave the schema {"type": "object"} out of the prompt, since a model may just repeat it.
        if self._wants_any_object:
            return "\nAnswer with a JSON object."
        if self._spec.json_schema is None:
            return ""
        # The grammar enforces the schema, but the model must also see it to know what the fields
        # mean.
        schema = json.dumps(self._spec.json_schema, ensure_ascii=False)
        return f"\nAnswer in JSON with this schema: {schema}"

    def excess(self, scenes: list[Scene]) -> str | None:
        """Describes the limit that a question about these scenes exceeds, or returns None."""
        return self._family.excess(self._about(scenes, final=True), self._answer_tokens)

    async def about_all(self, scenes: list[Scene]) -> Answer:
        """Returns the final answer about scenes that fit in one request."""
        prompt = self._about(scenes, final=True)
        audio_seconds = sum(scene.end - scene.start for scene in scenes if scene.audio is not None)
        return await self._ask(prompt, Answer(), audio_seconds, final=True)

    async def about_window(self, scene: Scene) -> Answer:
        """Returns a note about one window of a long input, to be combined with the others."""
        audio_seconds = 0 if scene.audio is None else scene.end - scene.start
        answer = Answer(start=scene.start, end=scene.end)
        return await self._ask(
            self._about([scene], final=False), answer, audio_seconds, final=False
        )

    async def about_part(self, scene: Scene, said: str, answer: Answer) -> None:
        """Fills in `answer` for one shot or interval, given its frames and what is said in it."""
        prompt = await asyncio.to_thread(self._part_prompt, scene, said, answer)
        await self._ask(prompt, answer, 0, final=True)
        answer.choices = []

    def _part_prompt(self, scene: Scene, said: str, answer: Answer) -> Prompt:
        """Returns the prompt about one shot or interval, in which the words `said` are spoken.

        If the prompt is too long, frames are dropped first, and then the end of `said`.
        """
        words = whole = said
        while True:
            context = f'This is said meanwhile: "{words}"\n' if words else ""
            question = context + self._final_question
            question = without_control_tokens(question, self._attempt.entry.reserved)
            prompt = self._family.prompt([scene], question, self._spec.system)
            reason = self._family.excess(prompt, self._answer_tokens)
            if reason is None:
                break
            if len(scene.pictures) > 1:
                scene = replace(scene, pictures=scene.pictures[1::2])
            elif words:
                words = words[: len(words) * 3 // 4]
            else:
                message = f"With one frame the question makes {reason}. Shorten it."
                raise PermanentFault(Code.CONTEXT_EXCEEDED, message)
        if words != whole:
            message = "A part has more words than fit in a request, and its last were left out."
            times = {"start": scene.start, "end": scene.end}
            answer.notices.append(
                Notice(code=WarningCode.SOUND_NOT_HEARD, message=message, **times)
            )
        return prompt

    def room_for_a_transcript(self) -> int:
        """Returns how many tokens of transcript fit in a request, beside question and answer."""
        prompts = self._piece_prompt(""), self._transcript_prompt("", self._final_question, True)
        used = max(map(self._family.count, prompts)) + self._answer_tokens
        return self._family.model.context_tokens - used

    async def about_transcript(
        self, transcript: str, schema: dict[str, Any] | None = None
    ) -> Answer:
        """Returns the final answer about a transcript that fits in one request."""
        prompt = await asyncio.to_thread(
            self._transcript_prompt, transcript, self._final_question, True
        )
        return await self._ask(prompt, Answer(), 0, final=True, schema=schema)

    async def about_piece(self, piece: str, start: float, end: float) -> Answer:
        """Returns a note about one piece of a long transcript, to be combined with the others."""
        prompt = await asyncio.to_thread(self._piece_prompt, piece)
        return await self._ask(prompt, Answer(start=start, end=end), 0, final=False)

    async def as_json(self, task: str, schema: dict[str, Any]) -> Answer:
        """Returns JSON in this schema, for a text prompt that replaces the job's question."""
        prompt = await asyncio.to_thread(self._prompt, task, True)
        return await self._ask(prompt, Answer(), 0, final=True, schema=schema)

    def _transcript_prompt(self, transcript: str, question: str, final: bool) -> Prompt:
        # The transcript comes first, so that the engine's prefix cache serves further questions.
        transcript = without_control_tokens(transcript, self._attempt.entry.reserved)
        text = f"This is the transcript of a recording:\n\n{transcript}\n{question}"
        return self._prompt(text, final)

    def _piece_prompt(self, piece: str) -> Prompt:
        task = "That is one part of it. Write brief notes on what this part says for this task:"
        return self._transcript_prompt(piece, f"{task}\n{self._final_question}", final=False)

    async def combine(self, notes: list[Answer]) -> list[Answer]:
        """Merges notes in rounds until one is left. Returns all new answers, the final one last."""
        made: list[Answer] = []
        while True:
            groups = await asyncio.to_thread(self._group, notes)
            if len(groups) == 1:
                return [*made, await self._merge(groups[0], final=True)]
            notes = await all_of([self._merge(group, final=False) for group in groups])
            made += notes

    def _about(self, scenes: list[Scene], final: bool) -> Prompt:
        spec, tools = self._spec, self._tools if final else []
        additions = self._final_additions if final else self._additions
        if not (spec.messages or tools):
            return self._family.prompt(scenes, (spec.question or "") + additions, spec.system)
        return conversation_about(self._family, spec, scenes, additions, tools)

    def _prompt(self, text: str, final: bool) -> Prompt:
        """Returns a prompt without media, in which `text` replaces the job's question."""
        tools = self._tools if final else []
        if not (self._spec.messages or tools):
            return self._family.prompt([], text, self._spec.system)
        return conversation_ending_in(self._family, self._spec, text, tools)

    def _merging_prompt(self, lines: list[str], final: bool) -> Prompt:
        return self._prompt(
            "Notes on consecutive parts of one recording:\n"
            + "".join(lines)
            + "\nUse all the notes to give one answer for the recording as a whole.\n"
            + (self._final_question if final else self._question),
            final,
        )

    def _group(self, notes: list[Answer]) -> list[list[tuple[Answer, str]]]:
        """Splits the notes (answers about parts of the input) into groups that fit in one request.

        Each note is paired with its line for the prompt that merges the group. Lines are shortened
        until any two fit, so every round of merging leaves fewer notes.
        """
        family = self._family
        room = family.model.context_tokens - self._answer_tokens
        room -= family.count(self._merging_prompt([], final=True)) + 8
        groups: list[list[tuple[Answer, str]]] = []
        used = room
        for note in notes:
            line = self._line(note, room // 2 - 1)
            tokens = len(family.encode(line)) + 1
            if used + tokens > room:
                groups.append([])
                used = 0
            groups[-1].append((note, line))
            used += tokens
        return groups

    def _line(self, note: Answer, max_tokens: int) -> str:
        label = f"{timedelta(seconds=int(note.start))} to {timedelta(seconds=int(note.end))}: "
        text = whole = without_control_tokens(note.text, self._attempt.entry.reserved)
        while len(self._family.encode(f"{label}{text}\n")) > max_tokens:
            if not text:
                message = "The prompt leaves no room to combine the parts' answers. Shorten it."
                raise PermanentFault(Code.CONTEXT_EXCEEDED, message)
            text = text[: int(len(text) * 0.9)]
        if text != whole:
            message = f"The answer for {label}was shortened to be combined with the others."
            note.notices.append(
                Notice(code=WarningCode.OUTPUT_CUT_OFF, message=message.replace(": ", " "))
            )
        return f"{label}{text}\n"

    async def _merge(self, group: list[tuple[Answer, str]], final: bool) -> Answer:
        answer = Answer(start=group[0][0].start, end=group[-1][0].end)
        if len(group) == 1 and not final:
            return answer.model_copy(update={"text": group[0][0].text})
        prompt = self._merging_prompt([line for _, line in group], final)
        return await self._ask(prompt, answer, 0, final)

    async def _ask(
        self,
        prompt: Prompt,
        answer: Answer,
        audio_seconds: float,
        final: bool,
        schema: dict[str, Any] | None = None,  # overrides the job's schema
    ) -> Answer:
        spec, is_the_jobs = self._spec, final and not self._in_words
        schema = schema or (spec.json_schema if final else None)
        if final and must_call_a_tool(spec):
            schema = schema_of_a_call(spec)
        greedy = await asyncio.to_thread(self._family.request, prompt, self._answer_tokens)
        if self._attempt.entry.reads_transcripts:
            # Keep each owner's prefix cache separate. Otherwise a fast reply would reveal to one
            # owner how another's transcript begins.
            greedy.prompt["cache_salt"] = owner_tag(self._attempt.work.job.owner)
            schema = None if schema is None else schema | _SPACED_JSON
        if schema is not None and self._wants_any_object:
            schema = schema | _JSON_IN_ANY_LAYOUT
        request = replace(
            greedy,
            temperature=spec.temperature or 0,
            seed=spec.seed,
            sampling=spec.model_dump(include=_SAMPLING_OPTIONS, exclude_none=True),
            stop=(spec.stop or []) if final else [],
            json_schema=schema,
            # JSON may rightly repeat itself, as in a list of equal values
            stop_loops=schema is None,
            logprobs=is_the_jobs and spec.logprobs,
            top_logprobs=(spec.top_logprobs or 0) if is_the_jobs else 0,
        )
        reader = await asyncio.to_thread(
            ChoiceReader, self._attempt, self._family, request, self._tools if final else []
        )
        what = "The answer" if final else f"The answer for {answer.start:g} s to {answer.end:g} s"
        sampler = Sampler(self._attempt, self._family, request, reader, answer, what)
        if is_the_jobs:
            choices = answer.choices = await sampler.choices(audio_seconds)
        else:
            choices = [await sampler.sample(audio_seconds)]
        answer.text = choices[0].text
        if final and not request.stop and not any(each.text or each.tool_calls for each in choices):
            raise PermanentFault(Code.INVALID_OUTPUT, "The model's answer was empty each time.")
        return answer
