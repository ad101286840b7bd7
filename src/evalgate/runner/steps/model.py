"""A step that calls a model, with its tools."""

from itertools import islice

from evalgate.base.values import as_text, as_value
from evalgate.runner.inputs import model_messages
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.services import request_for
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.trials import Attempt, Fault, Message, ToolCall

_CUT_OFF = Fault("truncation", "the reply was cut off. Raise the step's max_tokens.")
_UNFINISHED = {
    "max_tokens": _CUT_OFF,
    "model_context_window_exceeded": Fault("truncation", "the reply filled the context window."),
    "refusal": Fault("refusal", "the model refused to answer."),
    "schema_enforcement_failed": Fault("truncation", "the reply could not be kept to the schema."),
}


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    """Ask the step's model, running the tools that it calls. `repairs` are rejected answers."""
    step, services = prepared.step, state.services
    assert prepared.model
    system_prompt = state.job.system.system_prompts[step.id]
    request = request_for(step, services.tools.get(prepared, []), system_prompt)
    request.messages = model_messages(state, prepared)
    for output, reason in repairs:
        request.messages += [
            Message("assistant", as_text(output).strip() or "(no answer)"),
            Message("user", f"That answer was rejected:\n{reason}\n\nAnswer again, in full."),
        ]

    asked: list[ToolCall] = []

    async def run_tool(call: ToolCall) -> None:
        from evalgate.runner.tools.tool import ToolboxError, ToolHung

        asked.append(call)
        try:
            await services.toolbox.run(step, call, state.workspace)
        except ToolboxError as error:
            if isinstance(error, ToolHung):
                raise StepFault("timeout", str(error)) from None
            raise StepFault("tool", str(error), "error") from None

    try:
        reply = await state.caller.converse(
            prepared.model,
            request,
            repeat=state.job.repeat,
            calls=attempt.calls,
            run_tool=run_tool if step.tools else None,
            max_turns=step.max_turns,
            replay=state.job.replay,
        )
    finally:
        attempt.turns, ran = len(attempt.calls), iter(asked)
        for said in filter(None, (call.reply for call in attempt.calls)):
            attempt.sources += said.sources
            attempt.searched |= bool(said.provider_calls)
            attempt.tool_calls += [*said.provider_calls, *islice(ran, len(said.tool_calls))]
        in_tools = sum(call.seconds for call in attempt.tool_calls)
        attempt.seconds = in_tools + sum(call.seconds for call in attempt.calls)
    attempt.output = reply.text if step.output_schema is None else as_value(reply.text)
    attempt.fault = _UNFINISHED.get(reply.stop_reason)
