"""Where the tokens go, step by step, and how many of them were wasted."""

from dataclasses import dataclass, field
from typing import NamedTuple

from evalgate.analyze.spend import AT_THE_END, Spend, total
from evalgate.base.values import pluralize
from evalgate.trials import Call, Request, StepRecord, Trial

_SHORTEST_CACHED = 1024  # tokens; providers cache no shorter prefix, and some need a longer one
_CACHE_DISCOUNT = 0.9
_OUTPUT_PRICE = 5  # times the input's, as for Claude models: a trace holds only a call's sum
_WORTH_SAYING = 0.02  # of all tokens
_ENOUGH_RETRIES = 5  # to say that they do not help
_PROMPTS_KEPT = 1000


@dataclass(slots=True)
class Repeats:
    """Tokens that were sent before and not read from a cache. Both figures are estimates."""

    calls: int = 0
    tokens: float = 0.0
    cost_usd: float | None = 0.0

    def add(self, call: Call, tokens: float) -> None:
        """Count a call that sent about `tokens` again, less what it read from a cache."""
        usage = call.usage
        fresh = (usage.input_tokens or 0) - usage.cache_read_tokens
        if (tokens := min(tokens - usage.cache_read_tokens, fresh)) < 1:
            return
        self.calls += 1
        self.tokens += tokens
        if usage.cost_usd is None or self.cost_usd is None:
            self.cost_usd = None
            return
        cached = usage.cache_read_tokens * (1 - _CACHE_DISCOUNT)
        weight = fresh + cached + _OUTPUT_PRICE * (usage.output_tokens or 0)
        self.cost_usd += usage.cost_usd * tokens / weight


@dataclass(slots=True)
class StepProfile:
    """What one step spent, and how much of that was overhead."""

    workflow: str
    step: str
    own: Spend = field(default_factory=Spend)
    judges: Spend = field(default_factory=Spend)
    retries: Spend = field(default_factory=Spend)  # the part of both that came after a first try
    retried: int = 0  # times that the step took more than one try
    repaired: int = 0  # times that this helped
    prompt: Repeats = field(default_factory=Repeats)  # the system prompt and tools
    history: Repeats = field(default_factory=Repeats)  # earlier turns of a tool loop
    largest_input: int = 0

    @property
    def spend(self) -> Spend:
        """Its own calls and its judges' together."""
        return total([self.own, self.judges])


class Advice(NamedTuple):
    """A change to one step, with an estimate of what it would have saved."""

    workflow: str
    step: str
    text: str
    saves_tokens: int
    saves_usd: float | None


class ContextProfile:
    """Takes trials one at a time, and counts either their fresh calls or their reused ones."""

    def __init__(self, *, reused: bool = False) -> None:
        self._reused = reused
        self._steps: dict[tuple[str, str], StepProfile] = {}
        self._prompts: set[int] = set()

    @property
    def steps(self) -> list[StepProfile]:
        """The steps that made a call, in the order first seen."""
        return [step for step in self._steps.values() if step.own.calls or step.judges.calls]

    def add(self, trial: Trial) -> None:
        """Count a trial's calls, those of its final checks included."""
        for step in trial.steps:
            self._add_step(trial, step)
        for call in trial.calls:
            if call.reused == self._reused:
                self._profile(trial.workflow, AT_THE_END).judges.add(call)

    def _profile(self, workflow: str, step: str) -> StepProfile:
        if (found := self._steps.get((workflow, step))) is None:
            found = self._steps[workflow, step] = StepProfile(workflow, step)
        return found

    def _add_step(self, trial: Trial, step: StepRecord) -> None:
        profile = self._profile(trial.workflow, step.id)
        tries = 0
        for attempt in step.attempts:
            calls = [call for call in attempt.calls if call.reused == self._reused]
            earlier_input = 0
            for call in calls:
                if tries:
                    profile.retries.add(call)
                if call.purpose != "step":
                    profile.judges.add(call)
                    continue
                profile.own.add(call)
                sent = call.usage.input_tokens or 0
                profile.largest_input = max(profile.largest_input, sent)
                if call.request and earlier_input and attempt.tool_calls:
                    profile.history.add(call, earlier_input)
                elif call.request and self._was_sent(trial, step, call.request):
                    profile.prompt.add(call, sent * _fixed_share(call.request))
                earlier_input = sent
            tries += bool(calls)
        if tries > 1:
            profile.retried += 1
            profile.repaired += step.status == "passed"

    def _was_sent(self, trial: Trial, step: StepRecord, request: Request) -> bool:
        """Say whether this run sent the system prompt before: no cache outlives a run for long."""
        key = hash((trial.run.id, step.id, request.system))
        if key in self._prompts:
            return True
        if len(self._prompts) > _PROMPTS_KEPT:
            self._prompts.clear()
        self._prompts.add(key)
        return False

    def advice(self) -> list[Advice]:
        """The largest saving first."""
        least = _WORTH_SAYING * total(step.spend for step in self.steps).tokens
        found = [
            Advice(step.workflow, step.step, text, round(tokens * share), cost and cost * share)
            for step in self.steps
            for text, tokens, cost, share in _savings(step)
            if tokens * share >= max(least, 1)
        ]
        return sorted(found, key=lambda advice: -advice.saves_tokens)


def _fixed_share(request: Request) -> float:
    """Return the share of a request's characters that every call of its step holds."""
    fixed = len(request.system)
    fixed += sum(len(f"{tool.name}{tool.description}{tool.schema}") for tool in request.tools)
    return fixed / (fixed + sum(len(message.content) for message in request.messages) or 1)


def _savings(step: StepProfile) -> list[tuple[str, float, float | None, float]]:
    """Return each piece of advice with the tokens and cost at stake, and the share it saves."""
    found: list[tuple[str, float, float | None, float]] = []
    if step.retried:
        text = f"Retries put right {step.repaired:,} of {pluralize(step.retried, 'failure')}. "
        if step.retried >= _ENOUGH_RETRIES and 4 * step.repaired < step.retried:
            text += "Set `max_retries: 0` and fix the prompt instead."
        else:
            text += "A prompt that gets it right the first time would need none."
        found.append((text, step.retries.tokens, _price(step.retries), 1.0))
    if step.prompt.calls:
        each = step.prompt.tokens / step.prompt.calls
        text = f"About {each:,.0f} tokens of system prompt and tools go uncached with each call. "
        if each >= _SHORTEST_CACHED:
            text += "Use an endpoint with prompt caching, and keep the prompt's start the same."
            found.append((text, step.prompt.tokens, step.prompt.cost_usd, _CACHE_DISCOUNT))
        elif each >= _SHORTEST_CACHED / 4:
            text += "That is too short for a cache, so cut it by half."
            found.append((text, step.prompt.tokens, step.prompt.cost_usd, 0.5))
    if step.history.calls:
        text = "Each tool turn sends the earlier ones again. Halve the turns or the tools' results."
        found.append((text, step.history.tokens, step.history.cost_usd, 0.5))
    if step.judges.calls and 2 * step.judges.tokens >= step.own.tokens:
        text = "Judges take a large share. Merge two into one, or replace half with rule checks."
        found.append((text, step.judges.tokens, _price(step.judges), 0.5))
    return found


def _price(spend: Spend) -> float | None:
    return None if spend.unpriced else spend.cost_usd
