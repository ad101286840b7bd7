"""A step that is a program: the prompt on its stdin, the answer on its stdout."""

import os
import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from time import perf_counter
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.exit_codes import BAD_USAGE
from evalgate.base.processes import run_process
from evalgate.base.redaction import redact
from evalgate.base.values import as_text, as_value
from evalgate.models import RunStopped
from evalgate.project.code.watcher import step_timeout
from evalgate.runner.capture.relay import BASE_URLS, OTHER_SPELLINGS
from evalgate.runner.capture.step import run_watched
from evalgate.runner.capture.watcher import StepWatcher
from evalgate.runner.inputs import described_files, for_code
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.services import step_environment
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.runner.steps.history import note_lost_history, whole_chat
from evalgate.runner.steps.result import as_result, timed_out
from evalgate.trials import Attempt, Fault
from evalgate.worker.calls import is_result
from evalgate.worker.capture.programs import unwatched_programs

_ERROR = re.compile(r"[\w.]*(Error|Exception)\b|(panic|fatal|error)\b", re.IGNORECASE)
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
# The class of an SDK's exception, as the last line of a Python traceback names it.
_SDK_ERROR = re.compile(
    r"^(?:anthropic|openai)\.(?:(?P<rate_limit>RateLimit)|(?P<timeout>APITimeout)"
    r"|(?P<provider>InternalServer|Overloaded|APIConnection)|(?P<auth>Authentication))Error\b"
)
_ABOUT_KEYS = re.compile(r"api.?key|authentication", re.IGNORECASE)


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    """Run the program, and record what it printed and its model calls."""
    await run_watched(state, prepared, attempt, partial(_run, state, prepared, attempt, repairs))
    if prepared.template:
        fix = "Put {{ history }} in its `prompt`."
    else:
        fix = "Have it pass on all the `messages` that it gets on stdin."
    note_lost_history(state, prepared, attempt, fix, has_way=not prepared.template)


async def _run(
    state: TrialState,
    prepared: PreparedStep,
    attempt: Attempt,
    repairs: Repairs,
    watcher: StepWatcher,
) -> Any:
    system, case, repeat, _ = state.job
    step, text = prepared.step, state.prompt(prepared)
    if not prepared.template:
        asked = text if step.depends_on else for_code(state.input, case)
        text = as_text(asked) if case.attachments and state.input is not None else text
        if case.turns or case.history:
            text = as_text({"messages": whole_chat(state, asked, text)})
    facts: Mapping[str, object] = {
        "CASE_ID": case.id,
        "REPEAT": repeat,
        "VARIANT": system.variant,
        "MODEL": step.model,
        "DATA": system.project.code.guard.moved(as_text(system.data)),
        "SYSTEM_PROMPT": system.system_prompts[step.id],
        "FEEDBACK": repairs[-1][1][:10_000] if repairs else "",
        "ATTACHMENTS": as_text(described_files(state)),
        "PROJECT": system.root,
    }
    environment = step_environment(step, system.project)
    if prepared.sources:
        entries = (environment.get("PYTHONPATH"), *prepared.sources)
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, entries))
    environment |= {f"EVALGATE_{key}": str(value).replace("\0", "") for key, value in facts.items()}
    capture, base_urls = state.services.capture, _base_urls(state, prepared, environment)
    route: AbstractAsyncContextManager[dict[str, str]] = (
        capture.relay.route(watcher, base_urls, environment) if step.capture else nullcontext({})
    )
    began, cwd = perf_counter(), state.workspace or system.root
    try:
        async with route as relayed, step_timeout(step.timeout, watcher):
            if step.capture:
                watcher.note_unwatched(
                    *unwatched_programs(prepared.argv, environment | relayed, str(cwd))
                )
            finished = await run_process(
                prepared.argv,
                stdin=text.encode(errors="replace"),
                cwd=cwd,
                env=environment | relayed,
            )
    except TimeoutError:
        raise timed_out(step) from None
    except OSError as error:
        raise StepFault("crash", f"the command did not start: {error}", "error") from None
    finally:
        attempt.seconds = round(perf_counter() - began, 4)
    try:
        system.project.code.guard.verify()
    except UsageError as error:
        raise RunStopped(Fault("crash", str(error)), BAD_USAGE) from None
    if step.capture and not watcher.recorded:
        for name in sorted(BASE_URLS.keys() - base_urls.keys() - environment.keys()):
            problem = f'The project\'s code names {name}, which is unset for step "{step.id}"'
            capture.note(f"{problem}, so calls to it may not be seen. Give it a value in .env.")
    if finished.code:
        said = _cause(redact(finished.stderr.decode(errors="replace")), environment)
        watcher.cause = (raised.lastgroup or "") if (raised := _SDK_ERROR.match(said)) else ""
        problem = f"the command exited with {finished.code}: {said}".rstrip(": ")
        raise StepFault("crash", problem, type=f"exit {finished.code}")
    read = state.services.settings_read.setdefault(system.variant, set())
    if system.unproven and capture.mentions(system, prepared, "EVALGATE_MODEL"):
        read.add("model")
    printed = finished.stdout.decode(errors="replace").removesuffix("\n")
    value = as_value(printed)
    return as_result(value) if is_result(value) else printed


def _base_urls(
    state: TrialState, prepared: PreparedStep, environment: Mapping[str, str]
) -> dict[str, str]:
    """Return the base URLs to stand in for, by variable, with the address behind each.

    Code that reads an unset variable has an address of its own to fall back on. Setting the
    variable would send its calls, and its key, somewhere else.
    """
    found: dict[str, str] = {}
    mentions = partial(state.services.capture.mentions, state.job.system, prepared)
    for name, usual in BASE_URLS.items() if prepared.step.capture else ():
        names = [name, *filter(None, [OTHER_SPELLINGS.get(name)])]
        given = {each: environment[each] for each in names if environment.get(each)}
        found |= given or ({} if any(map(mentions, names)) else {name: usual})
    return found


def _cause(stderr: str, passed: Mapping[str, str]) -> str:
    """Put the line that names the error first, as reports show only a reason's start."""
    lines = stderr.strip().splitlines()
    cause = next((line for line in reversed(lines) if _ERROR.match(line)), "".join(lines[-1:]))
    words = dict.fromkeys(_VARIABLE.findall(stderr))
    if not (withheld := [word for word in words if word in os.environ and word not in passed]):
        keys = (name for name in os.environ if name.endswith("API_KEY") and name not in passed)
        withheld = sorted(keys) if _ABOUT_KEYS.search(cause) else []
    hint = f"It is not given {', '.join(withheld)}: list what it needs under `env`. " * bool(
        withheld
    )
    rest = f"\n{stderr.strip()[-1000:]}" if len(lines) > 1 else ""
    return f"{cause.strip()[:500]} {hint}".strip() + rest
