"""The record of one model call, in terms that no provider owns."""

from typing import Any, Literal

from msgspec import Struct


class Record(Struct, omit_defaults=True, gc=False):
    """Fields at their default are left out of a line; unknown fields are ignored."""


class Usage(Record):
    """None means unknown, never zero."""

    input_tokens: int | None = None  # the whole prompt, cached tokens included
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None

    @property
    def tokens(self) -> int | None:
        """Input and output together, or None if either is unknown."""
        total: int | None = _known_sum(self.input_tokens, self.output_tokens)
        return total

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            _known_sum(self.input_tokens, other.input_tokens),
            _known_sum(self.output_tokens, other.output_tokens),
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            _known_sum(self.cost_usd, other.cost_usd),
        )


def _known_sum(first: Any, second: Any) -> Any:
    return None if first is None or second is None else first + second


def no_usage() -> Usage:
    """Return the start of a sum."""
    return Usage(0, 0, cost_usd=0.0)


class ToolSpec(Record):
    """A tool as it is offered to a model."""

    name: str
    description: str = ""
    schema: dict[str, Any] | None = None  # None: the provider runs it, as with web_search


class ToolCall(Record):
    """One use of a tool. `result` is None until it has run, or if it was not reported."""

    name: str
    arguments: Any = None
    id: str = ""
    result: str | None = None
    is_error: bool = False
    seconds: float = 0.0


class Attachment(Record):
    """A picture or PDF in a message. It refers to the file, and never holds its bytes.

    With neither `path` nor `url`, it was seen inside an agent's request and cannot be sent again.
    """

    media_type: str  # such as image/png or application/pdf
    digest: str = ""  # SHA-256 of the bytes, in hex; empty for a URL that only the provider reads
    path: str = ""  # absolute, or from the working directory
    url: str = ""


class Message(Record):
    """One message of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: str = ""
    is_error: bool = False
    blocks: Any = None  # the provider's own content, which a tool loop must send back unchanged
    attachments: list[Attachment] = []  # sent before the text, in this order


class Request(Record):
    """All that a model is sent, apart from its name."""

    messages: list[Message]
    system: str = ""
    tools: list[ToolSpec] = []
    max_tokens: int | None = None
    effort: str | None = None
    thinking: str | int | None = None
    stop: list[str] = []
    schema: dict[str, Any] | None = None
    params: dict[str, Any] = {}
    room_to_think: bool = False  # `max_tokens` is for the answer alone, and thinking comes on top


class Source(Record):
    """A retrieved passage."""

    source: str
    text: str = ""
    score: float = 0.0
    id: str = ""


class Reply(Record):
    """What a model answered to one request."""

    text: str = ""  # reasoning is never part of it
    reasoning: str = ""
    tool_calls: list[ToolCall] = []
    stop_reason: str = "end_turn"  # in Anthropic's words: tool_use, max_tokens, refusal...
    blocks: Any = None
    provider_calls: list[ToolCall] = []  # of tools that the provider ran itself, such as a search
    sources: list[Source] = []  # the passages that it cites


class Wire(Record):
    """What replay needs of a call that was seen in users' own code.

    A `body` that masking changed must not be replayed: ask `Trial.was_masked`.
    """

    host: str
    body: str = ""  # the reply as it came, less its content encoding; binary frames in base64
    content_type: str = ""
    # Why there is no reply to replay. `partial`: the agent left before its end, or it broke off.
    # `masked`: it held a secret.
    status: Literal["whole", "partial", "error", "masked"] = "whole"
    stored: list[str] = []  # what the request names that lives at the provider, such as a file
    continues: bool = False  # the provider holds earlier turns, so replay all of them or none
    offset: float = 0.0  # seconds from the step's start


class Call(Record):
    """One request to a model, with its reply and what it cost."""

    id: str  # of the reply: it survives reuse, so that one reply is never two samples
    backend: str
    model: str  # the full id
    usage: Usage
    # `discarded`: paid for by a try at a step that was run again through no fault of its own
    purpose: Literal["step", "judge", "proposer", "discarded"] = "step"
    key: str = ""  # digest of back end, model and request
    endpoint: str = ""  # digest of the address
    request: Request | None = None  # None in trials imported from formats that lack it
    reply: Reply | None = None
    seconds: float = 0.0
    reused: bool = False
    # The price before discounts for caching or batches, where it differs. Those depend on how a
    # run was made, so two systems are compared without them.
    list_cost_usd: float | None = None
    fields: dict[str, str] = {}  # a digest of each part of the request, to name what differs
    wire: Wire | None = None  # only for a call that users' own code made
