import asyncio

import pytest
from fake_provider import Answer

from evalgate.base.errors import UsageError


@pytest.fixture
def batched(provider, tmp_path, monkeypatch):
    monkeypatch.setattr("evalgate.models.batches.QUIET", 0.005)
    provider.reply = lambda request: Answer(f"{request.prompt}!", usage=(1000, 100))
    return {"batch_dir": tmp_path / "batches"}


def two_levels(ask):
    async def trial(calling, prompt):
        first = await ask.one(calling, prompt)
        return (await ask.one(calling, first.text)).text

    return lambda calling: asyncio.gather(*(trial(calling, prompt) for prompt in "abb"))


def interrupt_at_second_batch(provider, ask, batched):
    answer = provider.reply

    def reply(request):
        provider.batches_end = not provider.batches
        return answer(request)

    async def work(calling):
        trials = two_levels(ask)(calling)
        while len(provider.batches) < 2:
            await asyncio.sleep(0.002)
        trials.cancel()
        await asyncio.wait([trials])

    provider.reply = reply
    ask.run(work, **batched)
    provider.reply, provider.batches_end = answer, True


def test_each_level_is_one_batch_at_half_price(provider, ask, batched):
    assert ask.run(two_levels(ask), **batched) == ["a!!", "b!!", "b!!"]
    assert [len(lines) for lines in provider.batches.values()] == [3, 3]
    assert {call.usage.cost_usd for call in ask.calls} == {0.0015}
    assert len({call.id for call in ask.calls}) == 6


def test_a_finished_run_leaves_nothing_for_the_next_to_pick_up(provider, ask, batched):
    ask(caller=batched)
    ask(caller=batched)
    assert len(provider.batches) == 2
    assert not list(batched["batch_dir"].rglob("*.json"))


def test_an_interrupted_run_is_picked_up_without_paying_again(provider, ask, batched):
    interrupt_at_second_batch(provider, ask, batched)
    first_ids = {call.id for call in ask.calls}
    ask.calls.clear()
    assert ask.run(two_levels(ask), **batched) == ["a!!", "b!!", "b!!"]
    assert len(provider.requests) == 6
    assert first_ids < {call.id for call in ask.calls}
    assert "Picking up batch" in ask.notes[-1]


def test_a_batch_that_the_provider_dropped_is_submitted_again(provider, ask, batched):
    interrupt_at_second_batch(provider, ask, batched)
    provider.batches.clear()
    assert ask.run(two_levels(ask), **batched) == ["a!!", "b!!", "b!!"]


def test_a_damaged_receipt_is_named(provider, ask, batched):
    interrupt_at_second_batch(provider, ask, batched)
    next(batched["batch_dir"].rglob("*.json")).write_text("{")
    with pytest.raises(UsageError, match=r"\.json: this record of a batch is damaged"):
        ask(caller=batched)


def test_only_a_passing_fault_goes_into_another_batch(provider, ask, batched):
    def reply(request):
        status = {"busy": 200 if provider.batches else 529, "bad": 400}.get(request.prompt, 200)
        return Answer("ok", status=status)

    provider.reply = reply
    fine, busy, bad = ask.many(["fine", "busy", "bad"], caller=batched)
    assert (fine.text, busy.text, bad.status) == ("ok", "ok", "error")
    assert [len(lines) for lines in provider.batches.values()] == [3, 1]


def test_a_budget_holds_over_batches(provider, ask, batched):
    provider.reply = lambda request: Answer("ok", usage=(5, 8000))
    results = ask.many(map(str, range(30)), caller=batched | {"max_budget_usd": 0.3})
    assert 0.15 < ask.spent <= 0.3
    assert results[-1].fault.kind == "budget"


def test_other_back_ends_are_refused(ask, batched):
    with pytest.raises(UsageError, match="--batch needs the Anthropic API"):
        ask(model="openai:x", caller=batched)
