"""Refuses a case that a model step with no `prompt` would be sent wrongly.

Such a step gets the case's input alone or, where there is none, all of its variables.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.values import as_text, as_value, shorten
from evalgate.project.cases.attachments import lacks_its_file
from evalgate.project.cases.table import column_name
from evalgate.runner.system import System
from evalgate.spec import Case
from evalgate.spec.base import snake_case
from evalgate.trials.chats import is_chat

_ANSWER = re.compile(
    r"(?:correct|gold|golden|true|best|right|ideal|reference|target)_"
    r"(?:answer|label|output|response|option|choice)s?"
    r"|answer_(?:key|idx|index)|outputs?[_.](?:answer|label|output)"
    r"|ground_truths?|expect(?:ed|ations)(?:_.*)?|answers?(?:_?[0-9]+)?|solutions?"
    r"|eval(?:uation)?(?:_criteria)?|grader"
)
_PART_OF_A_QUESTION = re.compile(
    r"instructions?|choices|options|endings|(?:option|choice)_?[a-j1-9]|system_(?:prompt|message)"
    r"|(?:retriev(?:ed|al)_)?contexts?|passages?|paragraphs?|article|story|documents?|memories"
)


def require_fair_question(case: Case, system: System) -> None:
    """Raise `UsageError` if a model would be told the answer, or only a part of the question."""
    steps = system.prepared_steps
    if not case.variables or case.turns or all(one.template or not one.model for one in steps):
        return
    if case.input is None:
        if name := next(filter(_names_an_answer, _names(case.shown_variables)), None):
            raise UsageError(
                f'this case has no input, so the model would be sent all of it, with "{name}". '
                "Name its `input` and `expected` columns, or give the step a `prompt`.",
                case.place,
            )
        if name := next((k for k, v in case.shown_variables.items() if is_chat(v)), None):
            raise UsageError(
                f'"{name}" holds a chat, which the model would be sent as JSON text. Rename it to '
                "`messages`, or give the step a `prompt`.",
                case.place,
            )
        return
    if any(one.template or not one.model for one in steps):
        return  # that step may pass the rest on
    for name, value in case.variables.items():
        if lacks_its_file(str(name), case) and any(map(str.strip, _texts(value))):
            raise UsageError(
                f'"{name}" holds "{shorten(value)}", so the model would get no picture or PDF. '
                'Give a path or a data URL, or `prompt: "{{ input }}"` to leave it out.',
                case.place,
            )
    for name in filter(_names_a_part, case.variables):
        if texts := [text for text in _texts(as_value(case.variables[name])) if text.strip()]:
            sent = "\n".join([as_text(case.input), *system.system_prompts.values()]).lower()
            if not any(text.strip().lower() in sent for text in _longer(texts)):
                raise UsageError(
                    f'the model would not see this case\'s "{name}". Give the step a `prompt` with '
                    f'{{{{ {name} }}}}, or "{{{{ input }}}}" alone to leave it out.',
                    case.place,
                )


@lru_cache(1024)
def _names_an_answer(name: str) -> bool:
    return bool(_ANSWER.fullmatch(snake_case(column_name(name))))


@lru_cache(1024)
def _names_a_part(name: str) -> bool:
    return bool(_PART_OF_A_QUESTION.fullmatch(snake_case(column_name(str(name)))))


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from map(str, value)
    if isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _names(inner)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(inner)
    elif isinstance(value, str):
        yield value


def _longer(texts: list[str]) -> list[str]:
    """An option's letter is found in any question."""
    return [text for text in texts if len(text) > 1] or texts
