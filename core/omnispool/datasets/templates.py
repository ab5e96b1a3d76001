"""Replaces each `{{column}}` in an ingestion's prompts with a row's value."""

import json
import re
from collections.abc import Mapping
from typing import Any

from omnispool.errors import Code, Refusal
from omnispool.models.catalogue import Catalogue
from omnispool.text import storable

_PLACEHOLDER = re.compile(r"\{\{([^{}]+)\}\}")
_OF_A_JOB, _OF_A_QUESTION = ("prompt", "system", "hint", "script"), ("prompt", "system")


def _templates_among(fields: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, str]:
    return {name: fields[name] for name in names if _PLACEHOLDER.search(fields.get(name) or "")}


class Templates:
    def __init__(self, job_fields: Mapping[str, Any], catalogue: Catalogue) -> None:
        self._of_job = _templates_among(job_fields, _OF_A_JOB)
        self._questions = job_fields.get("questions") or []
        self._of_questions = [_templates_among(each, _OF_A_QUESTION) for each in self._questions]
        texts = [text for each in (self._of_job, *self._of_questions) for text in each.values()]
        self.columns = {name.strip() for text in texts for name in _PLACEHOLDER.findall(text)}
        models = {str(each.get("model")) for each in (job_fields, *self._questions)}
        self._reserved = [
            pattern for name in models if name in catalogue for pattern in catalogue[name].reserved
        ]

    def fields_for(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the job's fields that hold a template, filled in. A null is taken as blank."""
        fields: dict[str, Any] = self._filled(self._of_job, values)
        if any(self._of_questions):
            pairs = zip(self._questions, self._of_questions, strict=True)
            fields["questions"] = [each | self._filled(own, values) for each, own in pairs]
        return fields

    def _filled(self, templates: dict[str, str], values: Mapping[str, Any]) -> dict[str, str]:
        def value_for(placeholder: re.Match[str]) -> str:
            name = placeholder[1].strip()
            if name not in values:
                raise Refusal(Code.INVALID_REQUEST, f"It has no {name[:100]!r} for the template.")
            value = "" if values[name] is None else values[name]
            return storable(
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            )

        # There is one pass, so a placeholder within a value is not filled in.
        filled = {name: _PLACEHOLDER.sub(value_for, text) for name, text in templates.items()}
        return {
            name: text if name == "script" else self._without_control_tokens(text)
            for name, text in filled.items()
        }

    def _without_control_tokens(self, text: str) -> str:
        """Puts a space inside each model control token, so that a row cannot inject one."""
        for pattern in self._reserved:
            text = pattern.sub(lambda token: f"{token[0][0]} {token[0][1:]}", text)
        return text
