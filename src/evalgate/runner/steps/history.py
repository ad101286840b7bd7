"""Hands a conversation to users' own code, and says so where its earlier turns are lost."""

from typing import Any

from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import TrialState
from evalgate.trials import Attempt
from evalgate.trials.chats import is_chat
from evalgate.trials.content_parts import is_content


def whole_chat(state: TrialState, asked: Any, text: str) -> list[Any]:
    """Return the earlier turns, then `asked`: as `text`, unless it is a chat or content parts."""
    question = {"role": "user", "content": asked if is_content(asked) else text}
    return [*state.earlier_turns, *(asked if is_chat(asked) else [question])]


def note_lost_history(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, fix: str, *, has_way: bool = False
) -> None:
    """Call it for a step that did not take the earlier turns. Its requests may show them anyway.

    `has_way` says that it could have kept them itself, so only its requests can speak against it.
    """
    names = {path.partition(".")[0] for each in prepared.templates for path in each.paths}
    if not state.history or prepared.step.depends_on or "history" in names:
        return
    calls = [call for call in attempt.calls if call.purpose == "step"]
    requests = [call.request for call in calls if call.request]
    sent = [text for r in requests for text in (r.system, *(m.content for m in r.messages))]
    earlier = {message.content.strip() for message in state.history} - {""}
    earlier = {turn for turn in earlier if turn not in str(state.input)}
    if any(turn in text for turn in earlier for text in sent) or any(
        call.wire and call.wire.continues for call in calls
    ):
        return
    if requests and earlier:
        problem = "sent its model no earlier turn of a conversation, so each turn ran"
    elif requests or has_way:
        return
    else:
        problem = "is not given earlier turns. Unless it keeps its own memory, each turn runs"
    step = prepared.step.id
    state.services.capture.note(f'Step "{step}" {problem} as a separate question. {fix}')
