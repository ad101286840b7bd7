"""docs/tutorial.md is followed from top to bottom, and prints what it shows.

A `python` or `csv` block is the file last named before it, and a `diff` block is applied. In a
`console` block, the output shown is a part of the real one, and a line of `...` is a gap in it.
"""

import re
import shlex
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"


def by_keywords(request):
    """Stand in for a model: pick the first queue whose topics the message mentions."""
    for queue, topics in re.findall(r"^(\w+): (.+)$", request.system, re.MULTILINE):
        if any(topic.rstrip("s") in request.prompt.lower() for topic in topics.split(", ")):
            return queue
    return "none"


def apply(diff):
    name, *lines = diff.splitlines()
    path = Path(name.removeprefix("--- "))
    old, new = ("".join(f"{line[1:]}\n" for line in lines if line[0] != s) for s in "+-")
    assert path.read_text().count(old) == 1, path.read_text()
    path.write_text(path.read_text().replace(old, new))


def steady(text):
    """Return the words of some output, less any remark on speed, which depends on the machine."""
    return re.sub(r"[\d.]+ times (slower|faster); ", "", " ".join(text.split()))


def test_the_tutorial_prints_what_it_shows(cli, provider):
    provider.reply = by_keywords
    parts = re.findall(r"(.*?)^```(\w+)\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S)
    verdicts = []
    for prose, language, text in parts:
        if language in ("python", "csv"):
            Path(re.findall(r"`(\w+\.(?:py|csv))`", prose)[-1]).write_text(text)
        elif language == "diff":
            apply(text)
        elif language == "console":
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                if not line.startswith("evalgate "):
                    done = subprocess.run(line, shell=True, check=True, capture_output=True)
                    printed = done.stdout.decode()
                else:
                    before = len(provider.requests)
                    result = cli(*shlex.split(line)[1:])
                    printed = result.stdout
                    assert result.code == int(shown.startswith("FAIL")), result
                    if line.startswith("evalgate test diff"):
                        verdicts.append((result.code, len(provider.requests) > before))
                pieces = [re.escape(steady(p)) for p in re.split(r"^ *\.\.\.$", shown, flags=re.M)]
                assert re.search(".*".join(pieces), steady(printed)), f"{line}\n{printed}"
    # Each diff's exit code, and whether it called the model.
    assert verdicts == [(0, False), (1, True), (0, True), (0, True)]
