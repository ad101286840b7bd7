"""The causes of failure, and what to do about each."""

from typing import NamedTuple


class FailureCause(NamedTuple):
    """A kind of failure as a report names it, with the advice for it."""

    title: str
    fix: str  # may name {step}, {prompt} and {check}
    in_prompt: bool = False  # a better prompt can cure it


CAUSES = {
    "format": FailureCause(
        "Wrong format",
        "Say in {prompt} exactly what shape the reply must have, and show one example. "
        "A check on the step with `on_fail: retry` repairs the rest.",
        in_prompt=True,
    ),
    "empty": FailureCause(
        "Empty answer",
        "Look at what {step} was given. If the input is whole, add a `not_empty` check with "
        "`on_fail: retry`.",
        in_prompt=True,
    ),
    "wrong_answer": FailureCause(
        "Wrong answer",
        "Add the missing rule or a worked example to {prompt}, or try a stronger model. "
        "`evalgate advanced improve` searches for such an edit and tests it.",
        in_prompt=True,
    ),
    "low_quality": FailureCause(
        "Judged too weak",
        "Put what the judge's reasons ask for into {prompt}. If you disagree with them, test "
        "the judge with `evalgate advanced calibrate` before you touch its threshold.",
        in_prompt=True,
    ),
    "ungrounded": FailureCause(
        "Ungrounded",
        "Tell {prompt} to use only the sources, to cite one for each claim, and to say so when "
        "they lack the answer.",
        in_prompt=True,
    ),
    "retrieval_miss": FailureCause(
        "Retrieval miss",
        "The answer was not in what {step} found. Try the query with `evalgate advanced rag "
        "search`, then index the missing document or raise `top_k`.",
    ),
    "wrong_tool": FailureCause(
        "Wrong tool",
        "Say in {prompt} and in each tool's description when to call it, and when not to.",
        in_prompt=True,
    ),
    "wrong_arguments": FailureCause(
        "Wrong tool arguments",
        "Describe each argument in the tool's schema, with its unit and an example.",
        in_prompt=True,
    ),
    "tool_error": FailureCause(
        "Tool failed",
        "A tool of {step} failed and never worked afterwards. Check its server with `evalgate "
        "doctor`, or make its error say how to call it.",
    ),
    "tool_loop": FailureCause(
        "Too many turns",
        "Say in {prompt} when to stop calling tools and answer, or raise `max_turns`.",
        in_prompt=True,
    ),
    "truncation": FailureCause(
        "Cut off",
        "Raise `max_tokens` on {step}, or ask for a shorter reply in {prompt}.",
        in_prompt=True,
    ),
    "too_long": FailureCause(
        "Prompt too long",
        "Give {step} less: split the input, lower `top_k`, or drop a `depends_on`.",
    ),
    "refusal": FailureCause(
        "Refusal",
        "Read the inputs. If they are in scope, say so in {prompt}; if not, expect the refusal.",
        in_prompt=True,
    ),
    "too_slow": FailureCause(
        "Too slow", "Give {step} a faster model, a lower `effort` or less to write."
    ),
    "too_costly": FailureCause(
        "Too costly", "`evalgate analyze --context` shows where the tokens go."
    ),
    "crash": FailureCause("Crash", "Fix the code behind {step}; the examples give its error."),
    "denied": FailureCause("Not approved", "Read what {step} was asked to approve."),
    "rate_limit": FailureCause(
        "Rate limit",
        "Lower `-j`, use `--batch`, or let `--generate-rules` pace the calls of {step}.",
    ),
    "timeout": FailureCause(
        "Time-out",
        "Find what hangs in {step}. If it is only slow, raise its `timeout` or lower `-j`.",
    ),
    "provider": FailureCause(
        "Service error",
        "Check the endpoint with `evalgate doctor`, then finish the run with `--resume`.",
    ),
    "auth": FailureCause("Key refused", "Set a valid key; `evalgate doctor` names the variable."),
    "budget": FailureCause(
        "Budget spent", "Raise `--max-budget-usd` and finish the run with `--resume`."
    ),
    "replay_miss": FailureCause(
        "Not in the recording", "The request of {step} has changed. Run with `--reuse` instead."
    ),
    "check_error": FailureCause(
        "Check could not tell",
        "The fault is in {check}, not in the answer. Fix it, or give a judge a stronger model.",
    ),
    "incomplete": FailureCause(
        "Run never ended", "The process died or the trace lost its last events. Run it again."
    ),
    "unknown": FailureCause(
        "No cause recorded", "Open the trial's timeline to see where it stops."
    ),
}

# A fault whose kind is not itself a cause.
FAULT_CAUSES = {"judge": "check_error", "check": "check_error", "tool": "tool_error"}

SHAPE_CHECKS = frozenset(
    {"enum", "regex", "json_schema", "required_fields", "schema", "format", "length", "range"}
    | {"not_empty", "custom"}
)
# Any other type of check found a wrong answer.
CHECK_CAUSES = {
    **dict.fromkeys(SHAPE_CHECKS, "format"),
    **dict.fromkeys(("groundedness", "citations"), "ungrounded"),
    **dict.fromkeys(("judge", "relevance"), "low_quality"),
    **dict.fromkeys(("tool_calls", "forbidden_tools"), "wrong_tool"),
    "max_turns": "tool_loop",
    "latency": "too_slow",
    "cost": "too_costly",
}
