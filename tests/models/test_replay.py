from msgspec.structs import replace

from evalgate.models.replay import Miss, Replay, fields_of


def recorded(ask, provider, *prompts, **fields):
    """Record one call for each prompt, with replies that count up."""
    numbers = iter(range(100))
    provider.reply = lambda _: f"reply {next(numbers)}"
    for prompt in prompts:
        ask(prompt, **fields)
    return [replace(call, fields=fields_of(call.model, call.request)) for call in ask.calls]


def test_equal_requests_get_their_replies_in_order_and_then_go_live(ask, provider):
    replay = Replay(recorded(ask, provider, "a", "b", "a"), trusted=True)
    said = [ask(prompt, loop={"replay": replay}).text for prompt in "baaa"]
    assert said == ["reply 1", "reply 0", "reply 2", "reply 3"]
    assert replay.miss == Miss("extra")


def test_nothing_is_served_after_a_request_that_differs(ask, provider):
    replay = Replay(recorded(ask, provider, "a", "b", system="old"), trusted=True)
    assert ask("a", system="new", loop={"replay": replay}).text == "reply 2"
    assert ask("b", system="old", loop={"replay": replay}).text == "reply 3"
    assert replay.miss == Miss("differs", "system")


def test_a_server_that_is_not_the_providers_own_needs_trust(ask, provider):
    replay = Replay(recorded(ask, provider, "a"))
    assert ask("a", loop={"replay": replay}).text == "reply 1"
    assert replay.miss == Miss("endpoint", provider.url)
