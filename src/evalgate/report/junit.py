"""A report as JUnit XML."""

from collections import Counter, defaultdict
from xml.etree import ElementTree

from evalgate.report.model import Outcome, Report
from evalgate.report.safe_text import printable

_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped"}
_COUNTS = {"failures": "failed", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    """Return a suite for each group of outcomes. Results by tag and check are its properties."""
    report = report.masked()
    outcomes = report.with_verdict()
    groups: defaultdict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        groups[printable(outcome.group)].append(outcome)
    properties: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for group, name, value in report.properties:
        properties[printable(group)].append((printable(name), printable(value)))
    root = ElementTree.Element("testsuites", _totals("evalgate", outcomes))
    for group, members in groups.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(group, members))
        if properties[group]:
            holder = ElementTree.SubElement(suite, "properties")
            for name, value in properties[group]:
                ElementTree.SubElement(holder, "property", name=name, value=value)
        seen: Counter[str] = Counter()
        for outcome in members:
            name = printable(outcome.name)
            seen[name] += 1  # GitLab drops all but the first of a name
            name += f" ({seen[name]})" if seen[name] > 1 else ""
            names = {"classname": group, "name": name, "time": f"{outcome.seconds:.3f}"}
            case = ElementTree.SubElement(suite, "testcase", names)
            if tag := _TAGS.get(outcome.status):
                message = printable(outcome.message)
                ElementTree.SubElement(case, tag, message=message[:200]).text = message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _totals(name: str, outcomes: list[Outcome]) -> dict[str, str]:
    statuses = Counter[str](outcome.status for outcome in outcomes)
    counts = {key: str(statuses[status]) for key, status in _COUNTS.items()}
    seconds = sum(outcome.seconds for outcome in outcomes)
    return {"name": name, "tests": str(len(outcomes)), **counts, "time": f"{seconds:.3f}"}
