"""Worked examples, picked out of training cases. They cost no proposer, and help weak models."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from evalgate.base.redaction import redact
from evalgate.base.values import as_text
from evalgate.commands.improve.fixed import damage
from evalgate.commands.improve.splits import plain
from evalgate.runner.system import System
from evalgate.spec import Case
from evalgate.trials import StepRecord, Trial
from evalgate.trials.chats import is_chat

MAX_EXAMPLE_CHARACTERS = 1500
MAX_LABELS = 100
MAX_LABEL_CHARACTERS = 60
_SHORTEST_ANSWER = 4  # a shorter one may stand in a prompt by chance
T = TypeVar("T")


class FewShotExample(NamedTuple):
    """A message and its right answer. As text, it is what a prompt shows."""

    message: str
    answer: str
    hard: bool  # the system got it wrong

    def __str__(self) -> str:
        if self.message.endswith(":"):  # the template ends in a cue, such as "Label:"
            return f"{self.message} {self.answer}"
        return f"Input: {self.message}\nOutput: {self.answer}"


def message_of(step: StepRecord, trial: Trial) -> str:
    """Return what a step was asked: the very message, where a model call recorded it."""
    calls = step.attempts[0].calls if step.attempts else []
    request = next((call.request for call in calls if call.purpose == "step"), None)
    asked = [m.content for m in request.messages if m.role == "user"] if request else []
    return (asked[-1] if asked else as_text(trial.case.input)).strip()


def examples_in(system: System, role: str, case: Case, trial: Trial) -> list[FewShotExample]:
    """A step that passed shows its own output; one that failed shows the expected answer."""
    if (
        case.turns
        or case.history
        or case.attachments
        or is_chat(case.input)
        or trial.status == "error"
    ):
        return []
    wanting = {
        checker.name
        for checker in system.checkers(case)
        if checker.needs_expected and not (checker.check.field or checker.check.negate)
    }
    answering = {score.step for score in trial.scores if score.name in wanting and score.required}
    found = []
    for step in trial.steps:
        # An answer shown without the tool calls behind it would teach a model to skip them.
        if step.role != role or system.workflow.step(step.id).tools or not step.attempts:
            continue
        hard = trial.status != "passed"
        if hard and step.id not in answering:
            continue
        answer = as_text(case.expected if hard else step.output).strip()
        example = FewShotExample(message_of(step, trial), answer, hard)
        if example.message and answer and _fits(example, system.prompts[role]):
            found.append(example)
    return found


def _fits(example: FewShotExample, prompt: str) -> bool:
    text = str(example)
    if len(text) > MAX_EXAMPLE_CHARACTERS or text in prompt or "<!--" in text:
        return False
    return redact(text) == text and not damage(prompt, f"{prompt}\n{text}")


def labels_of(cases: Sequence[Case]) -> list[str]:
    """Return the expected answers if they are a closed set of short labels; otherwise nothing."""
    uses = Counter(as_text(case.expected).strip() for case in cases)
    short = all(0 < len(label) <= MAX_LABEL_CHARACTERS and "\n" not in label for label in uses)
    # A label seen only once hints at others that were not seen at all.
    closed = (
        2 <= len(uses) <= MAX_LABELS and min(uses.values()) >= 2 and len(cases) >= 4 * len(uses)
    )
    return sorted(uses) if short and closed else []


def quoted_answers(old: str, new: str, cases: Sequence[Case]) -> list[str]:
    """Return the ids of the cases whose expected answer is in the new prompt but not the old.

    A label that three or more different inputs share is part of the task, so it does not count.
    """
    cases_of: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        for expected in (case.expected, *(turn.expected for turn in case.turns)):
            for answer in expected if isinstance(expected, list) else [expected]:
                cases_of[plain(as_text(answer)).rstrip(".")].append(case)
    old, new, found = plain(old), plain(new), set[str]()
    for answer, asking in cases_of.items():
        if len(answer) >= _SHORTEST_ANSWER and answer in new:
            alone = re.compile(rf"(?<!\w){re.escape(answer)}(?!\w)")
            is_label = len({case.digest for case in asking}) >= 3
            if alone.search(new) and not (alone.search(old) or is_label):
                found.update(case.id for case in asking)
    return sorted(found)


def in_turns(items: Iterable[T], kind: Callable[[T], str]) -> list[T]:
    """Reorder so that every kind comes once before any comes twice."""
    kinds: defaultdict[str, list[T]] = defaultdict(list)
    for item in items:
        kinds[kind(item)].append(item)
    return [item for turn in zip_longest(*kinds.values()) for item in turn if item is not None]


def pick(examples: Sequence[FewShotExample], count: int) -> list[FewShotExample]:
    """Spread the choice over the answers, and prefer what the system got wrong."""
    hard_first = sorted(dict.fromkeys(examples), key=lambda example: not example.hard)
    return in_turns(hard_first, lambda example: example.answer.casefold())[:count]


def blocks(
    examples: Mapping[str, Sequence[FewShotExample]], labels: Sequence[str], seed: int
) -> dict[str, str]:
    """Return the text that follows each role's instructions."""
    return {role: _block(found, labels, seed) for role, found in examples.items() if found}


def _block(examples: Sequence[FewShotExample], labels: Sequence[str], seed: int) -> str:
    # Models copy the answers that they saw last, so like answers must not stand together.
    shuffled = random.Random(seed).sample(examples, len(examples))
    spread = in_turns(shuffled, lambda example: example.answer.casefold())[::-1]
    text = "Examples:\n" + "\n\n".join(map(str, spread))
    known = {label.casefold() for label in labels}
    if all(example.answer.casefold().removesuffix(".") in known for example in examples):
        return f"Reply with exactly one of these, and nothing else: {', '.join(labels)}\n\n{text}"
    return text
