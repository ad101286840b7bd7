"""A step that is a program: the prompt on its stdin, the answer on its stdout."""

from collections.abc import Mapping

from evalgate.base.processes import narrow_environment, run_process
from evalgate.base.redaction import redact
from evalgate.base.values import as_text, as_value
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.runner.steps.result import is_result, record_result, time_limit
from evalgate.trials import Attempt


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    system, case, repeat = state.job
    step, text = prepared.step, state.prompt(prepared)
    if (case.turns or case.history) and not prepared.template:
        text = as_text({"messages": [*state.earlier_turns, {"role": "user", "content": text}]})
    facts: Mapping[str, object] = {
        "CASE_ID": case.id,
        "REPEAT": repeat,
        "VARIANT": system.variant,
        "MODEL": step.model,
        "DATA": as_text(system.data),
        "SYSTEM_PROMPT": system.system_prompts[step.id],
        "FEEDBACK": repairs[-1][1][:10_000] if repairs else "",
        "PROJECT": system.root,
    }
    environment = narrow_environment(step.env, step.place)
    environment |= {f"EVALGATE_{key}": str(value).replace("\0", "") for key, value in facts.items()}
    async with time_limit(step, attempt):
        try:
            finished = await run_process(
                prepared.argv,
                stdin=text.encode(errors="replace"),
                cwd=state.workspace or system.root,
                env=environment,
            )
        except OSError as error:
            raise StepFault("crash", f"the command did not start: {error}", "error") from None
    if finished.code:
        said = redact(finished.stderr.decode(errors="replace")).strip()[-1000:]
        raise StepFault("crash", f"the command exited with {finished.code}: {said}".rstrip(": "))
    printed = finished.stdout.decode(errors="replace").removesuffix("\n")
    value = as_value(printed)
    record_result(value if is_result(value) else printed, state, prepared, attempt)
