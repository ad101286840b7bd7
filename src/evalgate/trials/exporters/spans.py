"""A trial as one trace of spans, in OpenTelemetry's `gen_ai` conventions."""

import hashlib
from collections.abc import Sequence
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from evalgate.base.redaction import redact_value
from evalgate.base.values import as_text, to_json
from evalgate.trials import Attempt, Call, Fault, Message, Score, StepRecord, Trial

MAX_TEXT = 64_000  # characters in one message or value; collectors refuse large requests
_RESOURCE = Resource({"service.name": "evalgate"})
_SCOPE = InstrumentationScope("evalgate")
Attributes = dict[str, Any]
# The conventions' names for back ends, where they differ from ours.
_PROVIDER_NAMES = {
    "claude-cli": "anthropic",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "foundry": "azure.ai.inference",
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
}


def measured_scores(trial: Trial) -> list[Score]:
    """Return the scores of the checks that ran and gave a value."""
    return [score for score in trial.scores if score.score is not None and not score.skipped]


class Spans:
    """Ids come from the trial's, so that a trial that is sent twice is one trace."""

    def __init__(self, trial: Trial, include_text: bool, *, for_langfuse: bool = False) -> None:
        self._include_text = include_text
        identity = [trial.run.id, trial.variant, trial.case.id, trial.repeat, trial.started]
        self.trace_id = hashlib.sha256(to_json(identity)).hexdigest()[:32]
        self.root_id = self._span_id(0)
        self.all: list[ReadableSpan] = []
        self._on_every_span = self._langfuse(trial) if for_langfuse else {}
        self._add_trial(trial, for_langfuse)

    def text(self, value: Any) -> str | None:
        """Every value that a user or a model wrote passes through here."""
        if not self._include_text or value is None:
            return None
        text = as_text(redact_value(value))[:MAX_TEXT]
        return text.encode(errors="replace").decode()  # protobuf refuses a lone surrogate

    def _add_trial(self, trial: Trial, for_langfuse: bool) -> None:
        attributes = {
            "gen_ai.workflow.name": trial.workflow,
            "input.value": self.text(trial.case.input),
            "output.value": self.text(trial.output),
            "evalgate.run.id": trial.run.id,
            "evalgate.commit": trial.run.commit,
            "evalgate.variant": trial.variant,
            "evalgate.case.id": trial.case.id,
            "evalgate.case.tags": trial.case.tags,
            "evalgate.repeat": trial.repeat,
            "evalgate.status": trial.status,
        }
        if for_langfuse:
            attributes["langfuse.experiment.item.expected_output"] = self.text(trial.case.expected)
        ended = trial.started + trial.seconds
        events = [self._evaluation(score, ended) for score in measured_scores(trial)]
        times = trial.started, trial.seconds
        root = self._add(
            "invoke_workflow", trial.workflow, None, times, attributes, trial.fault, events
        )
        for step in trial.steps:
            self._add_step(step, root, trial.started + step.offset)
        self._add_calls(trial.calls, root, ended - sum(call.seconds for call in trial.calls))

    def _add_step(self, step: StepRecord, root: SpanContext, start: float) -> None:
        attributes = {
            "gen_ai.agent.name": step.id,
            "output.value": self.text(step.output),
            "evalgate.status": step.status,
            "evalgate.attempts": len(step.attempts),
        }
        fault = step.attempts[-1].fault if step.attempts else None
        span = self._add("invoke_agent", step.id, root, (start, step.seconds), attributes, fault)
        for attempt in step.attempts:
            self._add_attempt(attempt, span, start)
            start += attempt.seconds

    def _add_attempt(self, attempt: Attempt, step: SpanContext, start: float) -> None:
        if attempt.sources:
            documents = [
                {"id": self.text(one.source), "score": one.score, "content": self.text(one.text)}
                for one in attempt.sources
            ]
            found = {"gen_ai.retrieval.documents": as_text(documents)}
            self._add("retrieval", "", step, (start, 0), found)
        start = self._add_calls(attempt.calls, step, start)
        for tool in attempt.tool_calls:
            attributes = {
                "gen_ai.tool.name": tool.name,
                "gen_ai.tool.call.id": tool.id or None,
                "gen_ai.tool.call.arguments": self.text(tool.arguments),
                "gen_ai.tool.call.result": self.text(tool.result),
            }
            fault = Fault("tool_error", tool.result or "") if tool.is_error else None
            self._add("execute_tool", tool.name, step, (start, tool.seconds), attributes, fault)
            start += tool.seconds

    def _add_calls(self, calls: list[Call], parent: SpanContext, start: float) -> float:
        """A trial holds each call's length but not its start, so calls are laid end to end."""
        for call in calls:
            attributes: Attributes = {
                "gen_ai.provider.name": _PROVIDER_NAMES.get(call.backend, call.backend),
                "gen_ai.request.model": call.model,
                "gen_ai.response.finish_reasons": [call.reply.stop_reason] if call.reply else None,
                "evalgate.purpose": call.purpose,
                "evalgate.reused": call.reused,
            }
            if not call.reused:  # a dashboard would count its price a second time
                attributes |= {
                    "gen_ai.usage.input_tokens": call.usage.input_tokens,
                    "gen_ai.usage.output_tokens": call.usage.output_tokens,
                    "gen_ai.usage.cache_read.input_tokens": call.usage.cache_read_tokens,
                    "gen_ai.usage.cache_creation.input_tokens": call.usage.cache_write_tokens,
                    "gen_ai.usage.cost": call.usage.cost_usd,
                }
            if self._include_text:
                attributes |= self._conversation(call)
            self._add("chat", call.model, parent, (start, call.seconds), attributes)
            start += call.seconds
        return start

    def _conversation(self, call: Call) -> Attributes:
        found = {}
        if request := call.request:
            found["gen_ai.input.messages"] = [self._message(one) for one in request.messages]
            if request.system:
                system = self._message(Message("system", request.system))
                found["gen_ai.system_instructions"] = system["parts"]
        if reply := call.reply:
            answer = Message("assistant", reply.text, reply.tool_calls)
            found["gen_ai.output.messages"] = [self._message(answer)]
        return {key: as_text(value) for key, value in found.items()}

    def _message(self, message: Message) -> dict[str, Any]:
        text = self.text(message.content)
        parts: list[Attributes] = [{"type": "text", "content": text}] if text else []
        if message.role == "tool":
            parts = [{"type": "tool_call_response", "id": message.tool_call_id, "response": text}]
        parts += [
            {"type": "tool_call", "id": t.id, "name": t.name, "arguments": self.text(t.arguments)}
            for t in message.tool_calls
        ]
        return {"role": message.role, "parts": parts}

    def _evaluation(self, score: Score, at: float) -> Event:
        attributes = {
            "gen_ai.evaluation.name": score.name,
            "gen_ai.evaluation.score.value": score.score,
            "gen_ai.evaluation.score.label": "pass" if score.passed else "fail",
            "gen_ai.evaluation.explanation": self.text(score.reason or None),
        }
        return Event("gen_ai.evaluation.result", _sendable(attributes), int(at * 1e9))

    def _langfuse(self, trial: Trial) -> Attributes:
        return {
            "langfuse.trace.name": trial.workflow,
            "langfuse.trace.tags": [trial.status, *trial.case.tags],
            "langfuse.experiment.id": f"{trial.run.id}-{trial.variant}",
            "langfuse.experiment.name": f"{trial.workflow} {trial.variant} {trial.run.id}",
            "langfuse.experiment.item.id": trial.case.id,
            "langfuse.experiment.item.root_observation_id": self.root_id,
        }

    def _add(
        self,
        operation: str,
        subject: str,
        parent: SpanContext | None,
        times: tuple[float, float],
        attributes: Attributes,
        fault: Fault | None = None,
        events: Sequence[Event] = (),
    ) -> SpanContext:
        ids = int(self.trace_id, 16), int(self._span_id(len(self.all)), 16)
        context = SpanContext(*ids, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))
        marks = {"gen_ai.operation.name": operation, "error.type": fault.kind if fault else None}
        why = (self.text(fault.message) or fault.kind) if fault else None
        start, seconds = times
        self.all.append(
            ReadableSpan(
                f"{operation} {subject}".strip(),
                context,
                parent,
                _RESOURCE,
                _sendable(attributes | marks | self._on_every_span),
                events,
                kind=SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
                status=Status(StatusCode.ERROR if fault else StatusCode.UNSET, why),
                start_time=int(max(0, start) * 1e9),
                end_time=int(max(0, start + seconds) * 1e9),
                instrumentation_scope=_SCOPE,
            )
        )
        return context

    def _span_id(self, number: int) -> str:
        return hashlib.sha256(f"{self.trace_id}{number}".encode()).hexdigest()[:16]


def _sendable(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None}
