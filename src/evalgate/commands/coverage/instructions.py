"""A system's instructions, and the same system without some of them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from evalgate.base.files.text import display_path
from evalgate.base.passages import Passage, passages, without_spans
from evalgate.base.template import Template
from evalgate.runner.plan import Plan
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.system import LeftOut, System
from evalgate.trials import Trial

# `seen` is the system prompt of a call that users' own code made.
Source = Literal["role", "system", "prompt", "constraints", "seen"]
_TEMPLATE_MARK = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)


@dataclass(frozen=True)
class Instruction:
    """One passage of a prompt."""

    source: Source
    owner: str  # a role for `role`, and otherwise a step's id
    passage: Passage  # of a constraint, `start` is its number
    prompt: str  # a file's path, or words such as "system prompt of answer"
    line: int  # in that file or text

    @property
    def text(self) -> str:
        """The instruction as it is written."""
        return self.passage.text


def written_instructions(plan: Plan, system: System) -> list[Instruction]:
    """Return the instructions in the prompts that the workflow itself holds or names."""
    files = plan.loaded.prompt_paths(plan.workflow.variants.get(system.variant))
    found: list[Instruction] = []
    for role, text in system.prompts.items():
        name = display_path(files[role]) if role in files else f"system prompt of {role}"
        found += _split("role", role, text, name)
    for step in (prepared.step for prepared in system.prepared_steps if prepared.model):
        if not step.role:
            found += _split("system", step.id, step.system or "", f"system prompt of {step.id}")
        for number, text in enumerate(step.constraints):
            name, passage = f"constraints of {step.id}", Passage(text, number, number)
            found.append(Instruction("constraints", step.id, passage, name, number + 1))
        found += _split("prompt", step.id, step.prompt or "", f"prompt of {step.id}")
    return found


def seen_prompts(trial: Trial) -> Iterator[tuple[str, str, str]]:
    """Yield the step, system prompt and model's id of each call that users' own code made."""
    for step in trial.steps:
        for call in (call for attempt in step.attempts for call in attempt.calls):
            if call.wire and call.request:
                later = (m.content for m in call.request.messages if m.role == "system")
                texts = filter(None, (call.request.system, *later))
                yield from ((step.id, text, call.model) for text in texts)


def seen_instructions(
    trials: Iterable[Trial], written: Collection[Instruction]
) -> list[Instruction]:
    """Return the instructions in the system prompts that agents sent, each once.

    What only one case was sent, such as a retrieved passage, is data rather than an instruction.
    """
    own = {each.text for each in written if each.source == "role"}
    first: dict[tuple[str, str], Instruction] = {}
    served: dict[tuple[str, str], set[str]] = defaultdict(set)
    prompts: dict[tuple[str, str], set[str]] = defaultdict(set)
    for trial in trials:
        for step, text, _ in seen_prompts(trial):
            prompts[step, text].add(trial.case.id)
    for (step, text), cases in prompts.items():
        for each in _split("seen", step, text, f"system prompt that {step} sends"):
            if each.text not in own:
                first.setdefault((step, each.text), each)
                served[step, each.text] |= cases
    least = min(2, len(set().union(*prompts.values())))
    return [each for key, each in first.items() if len(served[key]) >= least]


def without(system: System, instructions: Sequence[Instruction]) -> System:
    """Return the system with these instructions left out. No file is changed."""
    if not instructions:
        return system
    parts: dict[tuple[str, str | None], list[Passage]] = defaultdict(list)
    for each in instructions:
        parts[each.source, each.owner].append(each.passage)

    def cut(source: Source, owner: str, text: str) -> str:
        return without_spans(text, ((p.start, p.end) for p in parts.get((source, owner), ())))

    def shortened(prepared: PreparedStep) -> PreparedStep:
        step, template = prepared.step, prepared.template
        changes: dict[str, Any] = {}
        if ("system", step.id) in parts:
            changes["system"] = cut("system", step.id, step.system or "")
        if dropped := {passage.start for passage in parts.get(("constraints", step.id), ())}:
            kept = (text for number, text in enumerate(step.constraints) if number not in dropped)
            changes["constraints"] = tuple(kept)
        if ("prompt", step.id) in parts:  # providers refuse an empty message
            changes["prompt"] = cut("prompt", step.id, step.prompt or "").strip() or "."
            template = Template(changes["prompt"], step.place)
        if not changes:
            return prepared
        return replace(prepared, step=step.model_copy(update=changes), template=template)

    # An agent may read its role's file by itself, so its requests lose those passages too.
    left_out = {
        step.id: LeftOut(
            {p.text for key in (("seen", step.id), ("role", step.role)) for p in parts.get(key, ())}
        )
        for step in (prepared.step for prepared in system.prepared_steps if not prepared.model)
    }
    return replace(
        system,
        prompts={role: cut("role", role, text) for role, text in system.prompts.items()},
        prepared_steps=tuple(map(shortened, system.prepared_steps)),
        left_out=left_out,
    )


def was_left_out(trial: Trial, instructions: Iterable[Instruction]) -> bool:
    """Tell whether none of these instructions reached a model through users' own code."""
    if not (gone := {(each.owner, each.text) for each in instructions if each.source == "seen"}):
        return True
    sent = ((step, p.text) for step, text, _ in set(seen_prompts(trial)) for p in passages(text))
    return gone.isdisjoint(sent)


def sent_by_agents(trials: Iterable[Trial], every: Sequence[Instruction]) -> list[set[int]]:
    """Return for each trial the numbers of the instructions that users' own code sent."""

    @cache
    def held(step: str, prompt: str) -> list[int]:
        texts = {passage.text for passage in passages(prompt)}
        own = (e.source == "role" or (e.source, e.owner) == ("seen", step) for e in every)
        return [n for n, is_own in enumerate(own) if is_own and every[n].text in texts]

    return [{n for step, text, _ in seen_prompts(t) for n in held(step, text)} for t in trials]


def was_reached(instruction: Instruction, system: System, trial: Trial) -> bool:
    """Tell whether users' own code made the call that would have held a left-out instruction."""
    if instruction.source == "seen":
        return instruction.text in system.left_out[instruction.owner].taken
    return any(call.wire for call in trial.all_calls())  # a role is cut before the code gets it


def _split(source: Source, owner: str, text: str, name: str) -> Iterator[Instruction]:
    """In a template, what holds a placeholder is how the input gets in, and stays."""
    marks = [mark.span() for mark in _TEMPLATE_MARK.finditer(text)] if source == "prompt" else []
    for passage in passages(text):
        if not any(start < passage.end and passage.start < end for start, end in marks):
            yield Instruction(source, owner, passage, name, text.count("\n", 0, passage.start) + 1)
