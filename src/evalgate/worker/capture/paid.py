"""Tells which requests a model provider charges for, among those that evalgate does not read.

Pictures, speech, batches and the like are too many to price. So any use of a provider counts,
unless it is known to be free, and leaves the step's cost unknown.
"""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from evalgate.worker.capture.watch import current_watch, link_here

# A command's call to one of the base URLs that it was given is watched where it arrives.
RELAYED = re.compile(r"/[0-9a-f]{24}/[A-Z_]+_BASE_URL/")
_HOSTS = (
    r"api\.(openai|anthropic|cohere|voyageai|groq|deepseek|deepinfra|replicate|deepgram)\.com"
    r"|api\.(cohere|mistral|x|jina|together|fireworks|perplexity|cerebras|stability|bfl)\.ai"
    r"|api\.together\.xyz|api\.elevenlabs\.io|api\.cartesia\.ai|assemblyai\.com|openrouter\.ai"
    r"|fal\.run|(router|endpoints)\.huggingface\.(co|cloud)"
    r"|(generativelanguage|aiplatform(\.\w+\.rep)?|speech)\.googleapis\.com"
    r"|(openai|services\.ai|models\.ai|inference\.ai)\.azure\.com"
    r"|(bedrock[\w-]*-runtime(-fips)?|runtime\.sagemaker)\.[\w-]+\.amazonaws\.com"
)
# These hold at any address, such as a gateway's.
_PATHS = (
    r"/images/(generations|edits|variations)|/audio/(speech|transcriptions|translations)"
    r"|/(rerank|embeddings)|/(v\d|api)/embed|/v1/(batches|responses|realtime)|/messages/batches"
    r"|:\w*[eE]mbedContents?|/(publishers|v1beta/models)/\S+:predict\w*"
    r"|/model/\S+/invoke[\w-]*|/retrieveAndGenerate\w*|/agentAliases/\S+"
    r"|/realtime\S*[?&](model|intent|deployment)=\S*|/google\.cloud\.aiplatform\S+Prediction\S+"
    r"|/(google\.ai\.generativelanguage|google\.cloud\.(textto)?speech|xai_api)\.\S+"
)
_SDKS = r"(Async)?(Azure)?(OpenAI|Anthropic\w*|Groq)/|google-genai-sdk/|cohere/|mistral-client"
_FREE = (
    r"[cC]o(unt|mpute)_?[tT]okens|/input_tokens|[tT]okenize\w*|/tokens?|/moderations|/cancel"
    r"|/models|/(files|uploads?|traces|(?<!mistral\.ai/v1/)conversations)(/[^\s?:]*)?"
    r"|/vector_stores(?!\S*/search)\S*|(Model|File)Service/\w+|xai_api\.(Models|Auth)/\w+"
)
# Matches a URL, a space and the user agent. Node is given it too.
PAID = re.compile(
    rf"^(?!\S*{RELAYED.pattern})(?![^\s?]*({_FREE})/?[? ])"
    rf"(\w+://([\w.-]*[.-])?({_HOSTS})[:/ ]|[^\s?]*({_PATHS})/?[? ]|\S* ({_SDKS}))"
)


def host_of(url: str) -> str:
    """Return a URL's host and port, without any password."""
    return urlsplit(url).netloc.rpartition("@")[2]


def is_paid(url: str, user_agent: str = "") -> bool:
    """Whether a POST, a WebSocket or a gRPC call to this URL may be charged as a model's work."""
    return bool(PAID.match(f"{url} {user_agent}"))


def note_if_paid(url: str, user_agent: str = "", is_open: Callable[[], bool] | None = None) -> None:
    """Report such a request. A connection counts for each step that answers while it `is_open`."""
    if is_paid(url, user_agent) and (link := link_here()):
        link.note_unwatched(host_of(url), current_watch.get(), is_open, "paid")
