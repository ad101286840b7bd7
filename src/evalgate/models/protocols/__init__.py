"""One parser for each wire protocol, used for our own calls and for those of users' agents.

The parsers take URLs and bytes. They import no SDK and make no call.
"""

from evalgate.models.protocols.anthropic import AnthropicMessages
from evalgate.models.protocols.base import ParsedReply, ParsedRequest, WireProtocol
from evalgate.models.protocols.gemini import Gemini
from evalgate.models.protocols.openai_chat import OpenAIChat
from evalgate.models.protocols.openai_responses import OpenAIResponses

__all__ = [
    "ANTHROPIC",
    "GEMINI",
    "OPENAI_CHAT",
    "OPENAI_RESPONSES",
    "PROTOCOLS",
    "ParsedReply",
    "ParsedRequest",
    "WireProtocol",
    "protocol_for",
]

ANTHROPIC = AnthropicMessages()
OPENAI_CHAT = OpenAIChat()
OPENAI_RESPONSES = OpenAIResponses()
GEMINI = Gemini()
PROTOCOLS: tuple[WireProtocol, ...] = (ANTHROPIC, OPENAI_CHAT, OPENAI_RESPONSES, GEMINI)


def protocol_for(url: str) -> WireProtocol | None:
    """Return the protocol in which a POST to this URL or path asks a model for a reply, if any.

    Only the path counts, so that gateways are recognised. Another service can have such a path
    too: `read_request` then refuses the body.
    """
    return next((protocol for protocol in PROTOCOLS if protocol.recognises(url)), None)
