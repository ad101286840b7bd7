import re

import pytest

LABELS = ("red", "green", "blue")
PROMPT = "Name the colour.\n"


class Colours:
    """A workflow whose cases are `item N`, with a model that the test scripts."""

    def __init__(self, cli, write, provider):
        self.cli, self.write, self.provider = cli, write, provider
        self.knows = lambda system, number: False
        self.propose = lambda request: "I cannot help with that."
        self.prompt = write("prompts/painter.md", PROMPT)
        provider.reply = self.reply

    def lay_out(self, improve="", extra="", step="", train=12, validation=8, held_out=12):
        """Training cases count from 0, validation cases from 100 and held-out ones from 200."""
        rows = [
            f"c{n},{split},item {n},{LABELS[n % 3]}"
            for split, first, size in (
                ("train", 0, train),
                ("val", 100, validation),
                ("test", 200, held_out),
            )
            for n in range(first, first + size)
        ]
        self.write("workflows/colours.csv", "\n".join(["id,split,input,expected", *rows]))
        self.write(
            "workflows/colours.yaml",
            f"model: haiku\nsteps: [{{id: paint, role: painter, {step}}}]\ncases: colours.csv\n"
            f"checks: [{{type: equals}}]\nimprove: {{{improve}}}\n{extra}",
        )

    def reply(self, request):
        if not request.system:
            return self.propose(request)
        number = int(re.search(r"item (\d+)", str(request.messages[0]))[1])
        known = self.knows(request.system, number)
        return LABELS[number % 3] if known is True else known or "a sort of mauve"

    def improve(self, *flags):
        return self.cli("advanced", "improve", "colours", *flags)

    def judge(self, *flags, text="Name the colour. Be exact.\n"):
        self.write("mine.md", text)
        return self.improve("--candidate", "mine.md", *flags)

    @property
    def proposer_requests(self):
        return [request for request in self.provider.requests if not request.system]

    @property
    def held_out_requests(self):
        return [r for r in self.provider.requests if re.search(r"item 2\d\d", str(r.body))]


@pytest.fixture
def colours(cli, write, provider):
    project = Colours(cli, write, provider)
    project.lay_out()
    return project
