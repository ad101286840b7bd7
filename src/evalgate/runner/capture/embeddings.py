"""Reads what an agent's call to an embeddings API in OpenAI's form costs."""

import re
from typing import Any

import msgspec

from evalgate.base.values import as_text
from evalgate.models.protocols import ParsedReply, ParsedRequest, WireProtocol
from evalgate.models.protocols.base import Json
from evalgate.models.protocols.openai_usage import OpenAIUsage, usage_of
from evalgate.trials import Message, Request


class Embeddings(WireProtocol):
    """Only the usage is read. Vectors are too large to keep, so no such call is replayed."""

    name, provider = "embeddings", "openai"
    _route = re.compile(r"(?:/openai/deployments/(?P<model>[^/]+))?/embeddings(?P<stream>)$")

    def _read_request(self, body: Json) -> ParsedRequest:
        request = Request([Message("user", as_text(body["input"]))])
        return ParsedRequest(body.get("model", ""), request)

    def _read_reply(self, body: Any) -> ParsedReply:
        used = msgspec.convert(body.get("usage") or {}, OpenAIUsage)
        used.input_tokens, used.output_tokens = used.total_tokens, 0
        return ParsedReply(usage=usage_of(used), whole=True)

    def _assemble(self, events: list[Json]) -> Json:
        raise ValueError("embeddings are not streamed")


EMBEDDINGS = Embeddings()
