"""What the tests of the HTML report share: a small suite, hostile text and a page reader."""

import json
import math
from html.parser import HTMLParser
from pathlib import Path

from trial_factory import make_trial

from evalgate import trials as t
from evalgate.base.values import to_json
from evalgate.report.files import write_reports
from evalgate.report.model import Report, Section

HOSTILE = (
    "\"'></script></style></title><!--<script>window.hit=1</script>"
    "<img src=x onerror=window.hit=1>{{ 7*7 }}&lt;\u202e\x1b\x00"
)
AGENT = """
from pathlib import Path

def answer(text):
    broken = Path("broken").read_text().split()
    return f"the answer is {'unknown' if text in broken else text} today"
"""


def write_suite(write, cases=8, **keys):
    """Write a workflow whose cases fail while the file `broken` names their input."""
    write("agent.py", AGENT)
    write("broken", "")
    listed = [
        {"id": f"c{n}", "input": f"n{n}", "expected": f"n{n}", "tags": ["odd"] * (n % 2)}
        for n in range(cases)
    ]
    steps = [{"id": "reply", "python": "agent:answer"}]
    workflow = {"steps": steps, "cases": listed, "checks": [{"type": "contains"}], **keys}
    write("workflows/demo.yaml", json.dumps(workflow))


def page_of(trials, report=None):
    Path("t.jsonl").write_bytes(b"".join(to_json(trial) + b"\n" for trial in trials))
    write_reports(report or Report("run", "ran", traces=["t.jsonl"]), [Path("r.html")])
    return Page()


def page_with_everywhere(text):
    """Write a page with one text in every field that users or models can fill."""
    score = t.Score(text, text, 0.0, False, text, text, message=text)
    request = t.Request([t.Message("user", text)], text)
    call = t.Call(text, text, text, t.Usage(1, 1), request=request, reply=t.Reply(text, text))
    tool, fault = t.ToolCall(text, {text: text}, result=text), t.Fault(text, text)
    attempt = t.Attempt(text, [call], [tool], [t.Source(text, text)], [score], fault)
    fields = {
        "workflow": text,
        "run": t.Run(text, 1),
        "fault": fault,
        "scores": [score],
        "calls": [call],
        "steps": [t.StepRecord(text, "failed", [attempt, attempt], text, text)],
    }
    case = t.CaseRecord(text, text, text, [text], [text], text, {text: text})
    a, b = text + "a", text + "b"
    trials = [make_trial(case, "failed", variant=v, output=v, **fields) for v in (a, b)]
    sections = [Section(text, [text], [[text]], text, s) for s in ("prose", "verbatim", "diff")]
    standing = {"pass_rate": 0.5, "low": 0.2, "high": 0.8, "cost_usd": 0.01}
    data = {
        "a": a,
        "b": b,
        "variants": [{"variant": name, **standing} for name in (a, b)],
        "decided_by": None,
        "metrics": {"score": {"a": 0, "b": 0, "change": 0.0, "low": -math.inf, "high": math.inf}},
    }
    report = Report(text, text, "fail", text, sections, [text], text, data=data, answer=text)
    report.traces = ["t.jsonl", text] if len(text) < 200 else ["t.jsonl"]  # as a file's name
    return page_of(trials, report)


class Page(HTMLParser):
    """A page as it is before any script runs."""

    def __init__(self, path="r.html"):
        super().__init__()
        self.source = Path(path).read_text(encoding="utf-8")
        self.tags, self.raw, self.text = [], {}, ""
        self.feed(self.source)
        self.grid = json.loads(self.raw.get("grid", "{}"))
        self.rows = {row["id"]: row for row in self.grid.get("rows", [])}
        lines = self.raw.get("details", "").split("\n")
        self.details = {
            case: json.loads(line) for case, line in zip(self.rows, lines, strict=False) if line
        }

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem in ("script", "style"):
            self.raw[self.tags[-1][1].get("id", self.cdata_elem)] = data
        else:
            self.text += data

    def cells(self, case):
        """Return what the grid draws for each side."""
        sides = self.rows[case]["sides"]
        return [drawn or "".join(cells[i] for i in order) for _, _, cells, order, drawn in sides]

    def place(self, kind, attribute):
        """Return how far across the first shape of a class lies, in percent."""
        found = next(a for _, a in self.tags if kind in a.get("class", "").split())
        return float(found[attribute].removesuffix("%"))
