import asyncio

import pytest

from evalgate.models import Caller, CallError, resolve_model
from evalgate.spec.config import Config
from evalgate.trials.calls import Message, Request


class Asker:
    """Makes calls through one `Caller` a time, and keeps their records and notes."""

    def __init__(self):
        self.calls, self.notes = [], []

    def __call__(self, prompt="hi", *, model="sonnet", config=None, caller=None, **fields):
        """Return the reply, or raise the `CallError`."""
        (result,) = self.many([prompt], model=model, config=config, caller=caller, **fields)
        if isinstance(result, CallError):
            raise result
        return result

    def many(self, prompts, *, caller=None, **fields):
        """Ask all at once; a `CallError` takes the place of its reply."""
        return self.run(
            lambda calling: asyncio.gather(*(self.one(calling, p, **fields) for p in prompts)),
            **(caller or {}),
        )

    def run(self, work, **options):
        async def main():
            async with asyncio.timeout(60), Caller(note=self.notes.append, **options) as calling:
                return await work(calling)

        return asyncio.run(main())

    async def one(self, calling, prompt, *, model="sonnet", config=None, loop=None, **fields):
        resolved = resolve_model(model, Config.model_validate(config or {}))
        messages = [Message("user", prompt)] if isinstance(prompt, str) else prompt
        request = Request(messages, **fields)
        calling.check(resolved, request)
        try:
            options = {"repeat": 0, **(loop or {})}
            return await calling.converse(resolved, request, calls=self.calls, **options)
        except CallError as error:
            return error

    @property
    def spent(self):
        return sum(call.usage.cost_usd for call in self.calls)


@pytest.fixture
def ask():
    return Asker()


@pytest.fixture
def clouds(provider, monkeypatch):
    """Point every back end at the fake provider, with a static key so that none looks for one."""
    variables = {
        "ANTHROPIC_BEDROCK_BASE_URL": provider.url,
        "AWS_BEARER_TOKEN_BEDROCK": "bedrock-key",
        "AWS_REGION": "eu-west-1",
        "ANTHROPIC_FOUNDRY_BASE_URL": f"{provider.url}/anthropic",
        "ANTHROPIC_FOUNDRY_API_KEY": "foundry-key",
        "ANTHROPIC_VERTEX_BASE_URL": f"{provider.url}/v1",
        "GOOGLE_CLOUD_PROJECT": "proj",
        "VERTEX_TOKEN": "vertex-key",
        "AZURE_OPENAI_ENDPOINT": f"{provider.url}/",
        "AZURE_OPENAI_API_KEY": "azure-key",
        "GOOGLE_GEMINI_BASE_URL": provider.url,
        "GEMINI_API_KEY": "gemini-key",
        "OPENAI_API_KEY": "openai-key",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    vertex = {"backend": "vertex", "api_key_env": "VERTEX_TOKEN"}
    names = {"vertex-claude": "haiku", "vertex-gemini": "gemini-3.5-flash"}
    return {"models": {name: vertex | {"model": model} for name, model in names.items()}}


@pytest.fixture(params=["sonnet", "openai:gpt-5"])
def model(request):
    """A model on each protocol."""
    return request.param
