"""What tokens cost. Rates come from genai-prices once for each model; the sums are done here."""

import re
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalgate.base.values import to_json
from evalgate.models.model import ALIASES, Model
from evalgate.models.providers import PROVIDERS
from evalgate.models.support import searches_web
from evalgate.spec.config import Config
from evalgate.spec.models import Price
from evalgate.trials.calls import Request, Usage

MAX_SEARCHES = 5  # in one call
_TOKENS_A_SEARCH = 30_000
_TOOL_PREAMBLE_TOKENS = 1000
_TOKENS_A_PICTURE = 6000  # and a page of a PDF, which is read as a picture and as text
_PAGES_IF_UNKNOWN = 100
_OPEN_WEIGHTS = re.compile(r"gpt-oss|gemma")
_PLAIN_BYTES = b"abcdefghijklmnopqrstuvwxyz "


class Rates(NamedTuple):
    """Dollars for a million tokens, in prompts of more than `above` tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    search: float = 0.0  # dollars for one
    above: int = 0


def estimate_tokens(text: str) -> int:
    """Return about how many tokens a text has, on the high side for prose."""
    return -(-len(text.encode(errors="replace")) // 3)


def estimate_cost(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    """Return the list price of so many tokens, or None if the model has no known price."""
    return cost_of(model, Usage(input_tokens, output_tokens))


def cost_of(model: Model, usage: Usage, *, searches: int = 0, batch: bool = False) -> float | None:
    """Return what a call cost in dollars, or None if its price or its usage is unknown."""
    if model.price:
        return _cost(_own_rates(model.price), usage, searches, batch)
    usual = PROVIDERS[model.backend].price_list
    tiers = _listed_rates(model.id, None, model.base_url) or _listed_rates(model.id, usual, None)
    return _cost(tiers, usage, searches, batch)


def price_usage(model_id: str, usage: Usage, config: Config) -> Usage:
    """Fill in the cost of usage that users' own code reported."""
    if usage.cost_usd is not None:
        return usage
    named = config.models.get(model_id)
    full_id = named.model if named else model_id.removeprefix("openai:").removeprefix("anthropic:")
    full_id = ALIASES.get(full_id, full_id)
    own = config.prices.get(model_id) or config.prices.get(full_id)
    tiers = _own_rates(own) if own else _listed_rates(full_id, None, None)
    return replace(usage, cost_usd=_cost(tiers, usage, 0, batch=False))


def worst_cost(model: Model, request: Request, *, batch: bool) -> float | None:
    """Return what a call costs if its prompt splits badly and its reply reaches the cap."""
    sent = to_json(request)
    # Prose takes three bytes or more for a token; digits, symbols and other scripts as few as one.
    tokens = (len(sent) + len(sent.translate(None, _PLAIN_BYTES))) // 2
    if request.tools or request.schema or model.backend == "claude-cli":
        tokens += _TOOL_PREAMBLE_TOKENS
    files = (file for message in request.messages for file in message.attachments)
    tokens += _TOKENS_A_PICTURE * sum(_pages(f.media_type, f.path, f.digest) for f in files)
    searches = MAX_SEARCHES if searches_web(request) else 0
    tokens += searches * _TOKENS_A_SEARCH
    usage = Usage(tokens, model.max_tokens(request))
    costs = [
        cost_of(model, replace(usage, cache_write_tokens=written), searches=searches, batch=batch)
        for written in (0, tokens)
    ]
    return max((cost for cost in costs if cost is not None), default=None)


@cache
def _pages(media_type: str, path: str, digest: str) -> int:
    if media_type != "application/pdf":
        return 1
    from pypdf import PdfReader

    try:
        return len(PdfReader(path).pages)
    except Exception:  # a link has no path, and pypdf raises errors of many kinds
        return _PAGES_IF_UNKNOWN


def _cost(tiers: tuple[Rates, ...], usage: Usage, searches: int, batch: bool) -> float | None:
    if not tiers or usage.input_tokens is None or usage.output_tokens is None:
        return None
    rates = next((tier for tier in tiers[:0:-1] if usage.input_tokens > tier.above), tiers[0])
    fresh = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
    millionths = (
        fresh * rates.input
        + usage.cache_read_tokens * rates.cache_read
        + usage.cache_write_tokens * rates.cache_write
        + usage.output_tokens * rates.output
    )
    return round(millionths / (2e6 if batch else 1e6) + searches * rates.search, 12)


def _own_rates(price: Price) -> tuple[Rates, ...]:
    read, write = (price.input if p is None else p for p in (price.cache_read, price.cache_write))
    return (Rates(price.input, price.output, read, write),)


@cache
def _listed_rates(model_id: str, provider: str | None, url: str | None) -> tuple[Rates, ...]:
    """Return a model's tiers, cheapest first; none if it is not listed."""
    if not url and _OPEN_WEIGHTS.search(model_id):  # only the host could say what it charges
        return ()
    import genai_prices

    lookup: dict[str, Any] = {"provider_api_url": url} if url else {"provider_id": provider}
    try:
        listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model_id, **lookup)
    except LookupError:
        return ()
    prices = {name: price for name, price in vars(listed.model_price).items() if price is not None}
    if "input_mtok" not in prices or ("output_mtok" not in prices and "embed" not in model_id):
        return ()
    starts = {tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}
    return tuple(_tier(prices, start) for start in sorted({0, *starts}))


def _tier(prices: dict[str, Any], start: int) -> Rates:
    def rate(name: str) -> float:
        price = prices.get(name, prices["input_mtok"])
        reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
        return float(reached[-1] if reached else getattr(price, "base", price))

    return Rates(
        input=rate("input_mtok"),
        output=rate("output_mtok"),
        cache_read=rate("cache_read_mtok"),
        cache_write=rate("cache_write_mtok"),
        search=rate("web_searches_kcount") / 1000 if "web_searches_kcount" in prices else 0.0,
        above=start,
    )
