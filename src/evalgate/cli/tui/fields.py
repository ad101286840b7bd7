"""The fields that several forms share."""

from dataclasses import replace

from evalgate.cli.tui import choices
from evalgate.cli.tui.action import Field


def switch(label: str, flag: str, help: str) -> Field:
    """Return a field for a flag that takes no value, and is off by default."""
    return Field(label, flag, help, "off", "switch")


WORKFLOW = Field(
    "Workflow",
    "",
    "A name, or the path of a workflow file.",
    kind="name",
    choices=choices.workflows,
)
ONLY_WORKFLOW = replace(WORKFLOW, flags="--workflow", help="Only this workflow.", unset="all")
MODEL = Field(
    "Model",
    "-m --model",
    "Another model, such as haiku or openai:NAME. Judges keep theirs.",
    "the workflow's own",
    kind="name",
    choices=choices.models,
)
THINKING = Field(
    "Thinking",
    "--thinking",
    "Whether the model may think first.",
    "the workflow's own",
    "choice",
    choices.thinking,
)
EFFORT = Field(
    "Effort", "-e", "How hard the model thinks.", "the workflow's own", "choice", choices.efforts
)
VARIANT = Field(
    "Variant",
    "--variant",
    "A variant of the workflow.",
    "none",
    kind="name",
    choices=choices.variants,
)
INPUT = Field(
    "Input", "-i", "A file, or the text itself, in place of the cases.", "all cases", "path"
)
CASE = Field("Case", "--case", "Only the case with this id.", "all")
BUDGET = Field("Budget", "--max-budget-usd", "Never spend more dollars than this.", "no limit")
DRY_RUN = switch("Dry run", "--dry-run", "Show the plan and its cost, and call nothing.")
REPORT = Field(
    "Report",
    "--report",
    "Also write a file: .html, .md, .xml (JUnit) or .json.",
    "none",
    choices=choices.fixed("report.html", "report.md", "report.xml", "report.json"),
)
NEW_TRACE = Field("Trace", "--trace-jsonl", "Where to save the trials.", "under traces/")
RESUME = Field(
    "Resume", "--resume", "Finish a run that was cut short.", "none", "path", choices.traces
)
TRACES = Field("Traces", "", "A saved trace, or a folder of them.", "all", "path", choices.traces)
PERIOD = Field(
    "Since",
    "--since",
    "A time ago, such as 24h or 7d, or a date.",
    "the start",
    choices=choices.fixed("24h", "7d", "4w"),
)
PROPOSER = replace(
    MODEL, label="Proposer", flags="--proposer", help="The model that rewrites prompts."
)
REVISIONS = Field(
    "Revisions",
    "",
    "A git revision, or OLD..NEW. NEW is by default the working tree.",
    "the latest change",
    choices=choices.fixed("HEAD", "HEAD~1..HEAD", "main"),
)
INDEX = Field("Index", "--index", "The index's name.", "default")
SCOPE = (TRACES, ONLY_WORKFLOW, PERIOD)
TESTED = (WORKFLOW, MODEL, EFFORT, VARIANT, BUDGET, DRY_RUN, RESUME)
