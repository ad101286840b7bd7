"""Runs candidates on cases within the budget of calls, and keeps each result for reuse."""

from collections.abc import Callable, Sequence

from evalgate.base.values import digest
from evalgate.commands.improve.call_budget import CallBudget, calls_in, usual_calls
from evalgate.commands.improve.candidate import Candidate
from evalgate.commands.improve.journal import Journal, Proposal, journal_path, read_journal
from evalgate.commands.improve.proposer import UnusableRewriteError
from evalgate.commands.improve.setup import Setup
from evalgate.models import CallError
from evalgate.runner.active import ActiveRun
from evalgate.runner.system import Job, System
from evalgate.spec import Case
from evalgate.trials import Reply, Request, Trial, Usage
from evalgate.trials.totals import Totals

SEARCH_SHARE = 0.5  # of a limit on money or time


class SearchOverError(Exception):
    """The search has had its share, or the run has stopped."""


class CandidateRunner:
    """Runs trials and proposals for one search, and keeps them within its limits."""

    def __init__(
        self,
        run: ActiveRun,
        setup: Setup,
        earlier: Sequence[Trial],
        note: Callable[[str], None],
    ) -> None:
        """`earlier` holds the finished trials of the run that this one resumes."""
        self.baseline, self.note = Candidate("baseline", setup.targets.prompts), note
        self.system = run.plan.systems[0]
        self._run, self._settings, self._answers = run, setup.settings, setup.answers
        self._journal_path = journal_path(run.plan.project, run.id)
        self.journal: Journal = read_journal(self._journal_path)
        self._systems = {self.baseline.name: self.system}
        self._trials: dict[tuple[str, str, int], Trial] = {}
        self._earlier = Totals()
        for trial in earlier:
            self._earlier.add(trial)
        for proposal in self.journal.proposals.values():
            self._earlier.usage += Usage(cost_usd=proposal.cost_usd)
        made = sum(map(calls_in, earlier)) + len(self.journal.proposals)
        self.call_budget = CallBudget(setup.settings.max_calls, made)
        run.before_each_call(self.call_budget.take)
        # Unlike the call budget, these start from nothing, so a resumed search takes the same path.
        self._charged = self._trial_calls = self._finished = 0

    @property
    def calls(self) -> int:
        """The calls so far, those from before a resumption included."""
        return max(self._charged, self.call_budget.made)

    @property
    def spending(self) -> Totals:
        """This run's totals, with the usage from before it was resumed."""
        totals = self._run.totals
        totals.usage += self._earlier.usage
        return totals

    @property
    def cost_usd(self) -> float | None:
        """Unknown if the system is users' own code and never said what it spent."""
        calls = (call for trial in self._trials.values() for call in trial.all_calls())
        silent = self.system.prepared_steps and not any(call.purpose == "step" for call in calls)
        return None if silent else self.spending.usage.cost_usd

    @property
    def calls_a_trial(self) -> float:
        """The mean so far, or an estimate before any trial has finished."""
        if self._finished:
            return self._trial_calls / self._finished
        return usual_calls(self.system, self._run.plan.cases[0])

    @property
    def affordable(self) -> int:
        """How many trials the whole run can pay for, going by those so far."""
        trials = self._settings.max_calls / self.calls_a_trial
        if (most := self._most_dollars) is not None and (cost := self.spending.usage.cost_usd):
            trials = min(trials, SEARCH_SHARE * most / cost * self._finished)
        return int(trials)

    @property
    def _most_dollars(self) -> float | None:
        limits = self._settings.max_cost_usd, self._run.plan.options.max_budget_usd
        return min((limit for limit in limits if limit is not None), default=None)

    def system_of(self, candidate: Candidate) -> System:
        """Return the system under test with this candidate's prompts."""
        if candidate.name not in self._systems:
            system = self.system.with_prompts(candidate.name, candidate.prompts)
            self._systems[candidate.name] = system
        return self._systems[candidate.name]

    def trial(self, candidate: Candidate, case: Case, repeat: int = 0) -> Trial | None:
        """Return a finished trial, or None. It runs nothing."""
        return self._trials.get((self.system_of(candidate).variant, case.id, repeat))

    def trials_of(self, candidate: Candidate) -> list[Trial]:
        """Return a candidate's finished trials, by case and repeat."""
        variant = self.system_of(candidate).variant
        return [self._trials[key] for key in sorted(self._trials) if key[0] == variant]

    async def run(self, candidate: Candidate, cases: Sequence[Case]) -> list[Trial]:
        """For the search: return a trial of every case, or raise `SearchOverError`."""
        if fresh := [case for case in cases if not self.trial(candidate, case)]:
            self._admit(len(fresh) * self.calls_a_trial)
            await self.run_affordable(candidate, fresh)
            self._admit(0)
        return [trial for case in cases if (trial := self.trial(candidate, case))]

    async def run_affordable(
        self, candidate: Candidate, cases: Sequence[Case], repeats: Sequence[int] = (0,)
    ) -> None:
        """Run what has no result yet, errors included, for as long as the calls last."""
        answers = {} if candidate is self.baseline else self._answers
        jobs = [
            Job(self.system_of(candidate), answers.get(case.id, case), repeat)
            for case in cases
            for repeat in repeats
            if not (trial := self.trial(candidate, case, repeat)) or trial.status == "error"
        ]
        room = max(0, self.call_budget.ceiling - self._charged)
        if jobs[:room] and not self.call_budget.refused:
            await self._run.execute(jobs[:room], self._keep)

    def _keep(self, trial: Trial) -> None:
        self._trials[trial.variant, trial.case.id, trial.repeat] = trial
        self._charged += calls_in(trial)
        self._trial_calls += calls_in(trial)
        self._finished += 1

    def _admit(self, calls: float) -> None:
        totals, seconds = self.spending, self._settings.max_duration_seconds
        if self._run.stopped:
            raise SearchOverError(self._run.stopped)
        if self.call_budget.refused or self._charged + calls > self.call_budget.ceiling:
            raise SearchOverError("it had used its share of the calls")
        if not calls:
            return
        if (most := self._most_dollars) and (totals.usage.cost_usd or 0) > SEARCH_SHARE * most:
            raise SearchOverError("it had used its share of the money")
        if seconds and totals.seconds > SEARCH_SHARE * seconds:
            raise SearchOverError("it had used its share of the time")

    async def propose(self, request: Request, attempt: int) -> Reply:
        """Ask the proposer, unless the run that this one resumes already has."""
        assert self._settings.proposer
        self._admit(1)
        self._charged += 1
        key = digest([request, attempt])
        if key not in self.journal.proposals:
            before = self._run.totals.usage
            try:
                reply = await self._run.ask(self._settings.proposer, request, repeat=attempt)
            except CallError as error:
                self._admit(0)
                raise UnusableRewriteError(error.fault.message.rstrip(".")) from None
            cost, earlier = self._run.totals.usage.cost_usd, before.cost_usd
            self.journal.proposals[key] = Proposal(
                reply, None if cost is None or earlier is None else cost - earlier
            )
            self.save_journal()
        return self.journal.proposals[key].reply

    def release_reserve(self) -> None:
        """Allow the calls that were kept back for the held-out cases."""
        self.call_budget.kept_back, self.call_budget.refused = 0, False

    def save_journal(self) -> None:
        """Write the journal, so that a resumed run pays for no proposal twice."""
        self.journal.save(self._journal_path)
