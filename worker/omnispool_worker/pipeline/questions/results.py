"""Work that all questions share: checking the grammar, and making a result of the answer."""

import math
import statistics
from functools import partial

from omnispool.jobs.answer_options import must_call_a_tool, schema_of_a_call
from omnispool.jobs.answer_schemas import parse_answer
from omnispool.schemas.results import Choice, Result
from omnispool_worker.engine.grammars import check_grammar_cost
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.questions.sampling import Answer
from omnispool_worker.pipeline.questions.tools import warnings_about_tools


async def check_grammar(attempt: Attempt) -> None:
    spec = attempt.spec
    schema = schema_of_a_call(spec) if must_call_a_tool(spec) else spec.json_schema
    if schema is not None:
        await attempt.budgets.use_limited_process(partial(check_grammar_cost, schema))


async def result_of(attempt: Attempt, answer: Answer) -> Result:
    """Returns a result with the final answer. The caller adds the inputs, segments and usage."""
    spec, choices = attempt.spec, answer.choices or [Choice(text=answer.text)]
    if spec.json_schema is not None:
        for choice in choices:
            parse = partial(parse_answer, choice.text, spec.json_schema)
            choice.parsed = await attempt.budgets.use_limited_process(parse)
    is_plain = not (spec.n or spec.logprobs or choices[0].tool_calls)
    logprobs = [token.logprob for token in choices[0].logprobs or []]
    return Result(
        text=answer.text,
        confidence=round(math.exp(statistics.fmean(logprobs)), 4) if logprobs else None,
        parsed=choices[0].parsed,
        choices=None if is_plain else choices,
        duration=0,
        inputs=[],
        warnings=warnings_about_tools(spec, attempt.entry),
    )
