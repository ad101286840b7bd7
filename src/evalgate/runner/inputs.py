"""A case's chats, pictures and PDFs, in the form that models, judges and users' code each take."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace as with_fields

from evalgate.base.errors import UsageError
from evalgate.models.bodies.shared import as_url
from evalgate.runner.prepared_step import PreparedStep
from evalgate.spec import Case
from evalgate.trials.attached import (
    TEXT_OF,
    Attachments,
    files_in,
    label,
    location,
    messages_in,
    structured,
    swap_files,
)
from evalgate.trials.calls import Attachment, Message, Request
from evalgate.trials.chats import as_mapping, is_chat, parts_of, stray_message
from evalgate.trials.content_parts import is_content, is_other_media

if TYPE_CHECKING:
    from evalgate.runner.state import TrialState

_TAKES_APART = re.compile(r"\binput\s*(\[|\.\d|\|\s*(first|last|map|select|tojson))|\bin\s+input\b")


def located(case: Case) -> Case:
    """Return the case with each file named by its absolute path, or its URL."""
    if not (files := case.attachments):
        return case

    def swap(value: Any) -> Any:
        return swap_files(structured(value), files, location)

    return replace(
        case,
        input=swap(case.input),
        variables={name: swap(value) for name, value in case.variables.items()},
        history=swap(case.history),
        turns=tuple(turn.model_copy(update={"input": swap(turn.input)}) for turn in case.turns),
        attachments={name and location(name, file): file for name, file in files.items()},
    )


def for_code(value: Any, case: Case, *, remote: bool = False) -> Any:
    """Put data URLs in content parts, ready for an SDK. Only `remote` code gets them for paths."""
    if not case.attachments:
        return value
    return swap_files(value, case.attachments, _inline if remote else location, _inline)


def history_for_code(history: Iterable[Message]) -> list[dict[str, Any]]:
    """Write earlier messages as OpenAI's chat API takes them."""
    return [as_mapping(message, as_url) for message in history]


def current_files(state: "TrialState") -> list[Attachment]:
    """Return the files of this turn's input, then those of the variables that steps see."""
    case = state.job.case
    if not (files := case.attachments):
        return []
    return _once([*_input_files(state.input, files), *files_in(case.shown_variables, files)])


def described_files(state: "TrialState", *, remote: bool = False) -> list[dict[str, str]]:
    """Return `current_files` for users' code: each with a `media_type`, and a `path` or `url`."""
    return [
        {"media_type": file.media_type}
        | ({"path": file.path} if file.path and not remote else {"url": as_url(file)})
        for file in current_files(state)
    ]


def said_in_turn(state: "TrialState") -> list[Message]:
    """Return this turn's input as messages, for the history of later turns."""
    messages = messages_in(state.input, state.job.case.attachments or {})
    if not state.turn and (files := current_files(state)):
        held = [file for message in messages for file in message.attachments]
        messages[-1].attachments = messages[-1].attachments + [f for f in files if f not in held]
    return messages


def model_messages(state: "TrialState", prepared: PreparedStep) -> list[Message]:
    """Return all that a model step is sent. Its prompt stands for the user's last message.

    A model never sees a file's path, which may give the answer away.
    """
    case, given = state.job.case, structured(state.input)
    files = case.attachments or {}
    if not files and not isinstance(given, list):
        return [*state.history, Message("user", state.prompt(prepared))]
    messages = messages_in(given, files)
    template = prepared.template
    as_data = template and (
        messages[-1].role == "assistant" or _TAKES_APART.search(template.source)
    )
    if as_data or not (is_chat(given) or is_content(given) or TEXT_OF in files):
        text, messages = swap_files(given, files, label), [Message("user")]
        messages[0].attachments = files_in(given, files)
    else:
        text = _last_asked(messages).content
    last = _last_asked(messages)
    if not text and last.attachments:
        text = " ".join(label("", file) for file in last.attachments)
    variables = {
        name: text if value == state.input else swap_files(value, files, label)
        for name, value in case.variables.items()
    }
    shown = replace(
        state,
        job=state.job._replace(case=replace(case, variables=variables, attachments=None)),
        input=text,
        history=[with_fields(message, attachments=[]) for message in state.history],
    )
    last.content = shown.prompt(prepared)
    earlier = [file for message in (*state.history, *messages) for file in message.attachments]
    last.attachments = _chosen(state, prepared, last.attachments, earlier)
    return [*state.history, *messages]


def with_files(request: Request, files: list[Attachment]) -> Request:
    """Return a judge's request with the case's files in its first message."""
    if not files:
        return request
    first, *rest = request.messages
    return with_fields(request, messages=[with_fields(first, attachments=files), *rest])


def seen_files(state: "TrialState") -> list[Attachment]:
    """Return every file that the system has been given so far, which a judge must see too."""
    if not state.job.case.attachments:
        return []
    earlier = (file for message in state.history for file in message.attachments)
    return _once([*earlier, *current_files(state)])


def require_sendable(case: Case, steps: Iterable[PreparedStep]) -> None:
    """Refuse, before any call, a chat that a model step would be sent only in part or as JSON."""
    for turn in case.turns or (case,):
        given = structured(turn.input)
        if not isinstance(given, list) or not (models := [one for one in steps if one.model]):
            continue
        if not all(one.template for one in models) and (problem := stray_message(given)):
            raise UsageError(problem, case.place)
        parts = (
            [part for message in given for part in parts_of(message)] if is_chat(given) else given
        )
        if any(map(is_other_media, parts)):
            problem = f'case "{case.id}" holds sound, video or a provider\'s file id.'
            raise UsageError(f"{problem} Models are sent text, pictures and PDFs.", case.place)
        is_answered = messages_in(given, {})[-1].role == "assistant"
        if is_answered and not all(one.template for one in models):
            raise UsageError(
                f'the chat of case "{case.id}" ends with the assistant\'s answer. To ask its '
                'questions again, put it under "messages". To have it read as a transcript, give '
                'the step a `prompt` that holds "{{ input }}".',
                case.place,
            )


def _inline(_: str, file: Attachment) -> str:
    return as_url(file)


def _input_files(given: Any, files: Attachments) -> list[Attachment]:
    return [files[TEXT_OF]] if TEXT_OF in files else files_in(given, files)


def _last_asked(messages: list[Message]) -> Message:
    """Some suites write the whole question as a system message."""
    asked = [message for message in messages if message.role == "user"]
    if not asked:
        messages[-1].role = "user"
    return asked[-1] if asked else messages[-1]


def _chosen(
    state: "TrialState", prepared: PreparedStep, own: list[Attachment], earlier: list[Attachment]
) -> list[Attachment]:
    """A prompt gets only the files that it names, if it names a column's or follows a step."""
    case = state.job.case
    files = case.attachments or {}
    held = {"input": own} | {
        name: own if value == state.input else files_in(value, files)
        for name, value in case.shown_variables.items()
    }
    if prepared.template:
        names = {path.partition(".")[0] for path in prepared.template.paths}
        named = {name: found for name, found in held.items() if name in names}
        if prepared.step.depends_on or any(found and found is not own for found in named.values()):
            held = named
    chosen = (file for found in held.values() for file in found)
    return _once(file for file in chosen if file in own or file not in earlier)


def _once(files: Iterable[Attachment]) -> list[Attachment]:
    return list({location("", file): file for file in files}.values())
