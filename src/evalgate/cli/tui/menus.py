"""Every action of the UI."""

from dataclasses import replace

from evalgate.cli.tui import choices, file_actions
from evalgate.cli.tui import fields as f
from evalgate.cli.tui.action import ON, Action, Field, FieldChoice, FileAction, Menu
from evalgate.cli.tui.fields import switch
from evalgate.cli.tui.file_actions import setting, viewing

RUN = Action(
    "Run a workflow",
    "Over its cases, or on one input",
    "run",
    (
        *(f.WORKFLOW, f.MODEL, f.EFFORT, f.THINKING, f.INPUT, f.CASE, f.VARIANT),
        *(f.BUDGET, f.DRY_RUN, f.REPORT, f.NEW_TRACE, f.RESUME),
        switch("No gate", "--no-gate", "Only measure, and give no verdict."),
    ),
)
_RUN = (
    RUN,
    replace(RUN, title="Dry run", summary="See the plan and its cost", preset={"Dry run": ON}),
)

_ANALYZE = (
    Action("Failures", "Cluster them by cause", "analyze", (*f.SCOPE, f.REPORT)),
    Action("Context", "See where tokens and money go", "analyze --context", (*f.SCOPE, f.REPORT)),
    Action(
        "Generate rules",
        "Write rules that the next run loads",
        "analyze --generate-rules",
        (*f.SCOPE, switch("Dry run", "--dry-run", "Show the rules, and write nothing.")),
    ),
    Action(
        "Rescore",
        "Score saved trials with today's checks",
        "advanced eval",
        (f.WORKFLOW, f.TRACES, f.VARIANT, f.BUDGET, f.REPORT),
    ),
    Action(
        "A/B test",
        "Which prompt or variant is better?",
        "advanced ab-test",
        (
            f.WORKFLOW,
            Field("Prompt A", "--prompt-a", "A file with A's system prompt.", "today's", "path"),
            Field(
                "Prompt B",
                "--prompt-b",
                "B's system prompt. Or else choose a variant.",
                "none",
                "path",
            ),
            Field(
                "Role",
                "--role",
                "Whose prompt it is.",
                "from the file's name",
                kind="name",
                choices=choices.roles,
            ),
            *(f.VARIANT, f.INPUT, f.MODEL),
            Field("Repeats", "-n", "How often to run each case.", "default"),
            switch("Pairwise", "--pairwise", "Also ask a judge which output is better."),
            *(f.BUDGET, f.DRY_RUN, f.REPORT, f.RESUME),
        ),
    ),
    Action(
        "Commits by score",
        "Is one commit worse than another?",
        "advanced diff-eval",
        (
            f.WORKFLOW,
            f.REVISIONS,
            switch("Run both", "--run", "Run both revisions, and do not read saved results."),
            f.BUDGET,
            f.REPORT,
        ),
    ),
    Action(
        "Commits by text",
        "How prompts and workflows changed",
        "advanced version-diff",
        (f.REVISIONS,),
    ),
    Action(
        "Improve",
        "Search for a better prompt, and test it",
        "advanced improve",
        (
            *(f.WORKFLOW, f.MODEL, f.PROPOSER),
            Field(
                "Role",
                "--role",
                "Tune only this prompt.",
                "all",
                kind="name",
                choices=choices.roles,
            ),
            Field("Candidate", "--candidate", "Test this file; do not search.", "none", "path"),
            Field("Most calls", "--max-calls", "Never make more model calls.", "default"),
            *(f.BUDGET, f.DRY_RUN, f.REPORT, f.RESUME),
        ),
    ),
    Action(
        "Suggest edits",
        "From saved failures, untested",
        "advanced improve",
        (f.WORKFLOW, replace(f.TRACES, flags="-d", unset=""), f.PROPOSER, f.BUDGET),
        {"Traces": "traces"},
    ),
)

_RULES = Field(
    "Rules",
    "--rules -r",
    "A file of rules, by name or path.",
    "the workflow's own",
    kind="name",
    choices=choices.rule_files,
)
_TEST = (
    Action(
        "Snapshot",
        "Save today's results as the baseline",
        "test snapshot",
        (
            *f.TESTED,
            switch("Update", "--update", "Run only the cases that changed since the snapshot."),
            switch("Accept", "--accept", "Replace the snapshot even with a worse one."),
        ),
    ),
    Action(
        "Diff",
        "Did it get worse than the snapshot?",
        "test diff",
        (
            *f.TESTED,
            Field("Against", "--against", "Take the snapshot from this git revision.", "none"),
            switch("Recheck", "--recheck", "On a failure, try the old prompts on broken cases."),
            f.REPORT,
        ),
    ),
    Action(
        "Accept",
        "Let an intended drop through the gate",
        "test accept",
        (
            f.WORKFLOW,
            Field("Reason", "--reason", "Why the change is intended."),
            Field("Against", "--against", "Take the snapshot from this git revision.", "none"),
            *(f.MODEL, f.EFFORT, f.VARIANT, f.BUDGET),
        ),
    ),
    Action("List", "Show the snapshots", "test list"),
    Action(
        "Gate",
        "Apply rules to saved trials",
        "advanced gate",
        (f.TRACES, _RULES, f.ONLY_WORKFLOW, f.REPORT),
    ),
)

_MONITOR = (
    Action("Status", "Success rate, latency, tokens and cost", "advanced monitor status", f.SCOPE),
    Action("Cost", "By model, step and day", "advanced monitor cost", f.SCOPE),
    Action("Quality", "Each check's scores and their trend", "advanced monitor quality", f.SCOPE),
)

_TRACE = replace(f.TRACES, label="Trace", unset="")
TIMELINE = Action(
    "Timeline",
    "Draw the trials of one case",
    "advanced trace",
    (_TRACE, f.CASE, Field("Limit", "--limit", "How many trials to draw.", "1")),
)
BROWSE = replace(TIMELINE, title="Browse", summary="Go through a trace's cases", fields=(_TRACE,))

_MCP = (
    Action("List", "Show the servers", "advanced mcp list"),
    Action("Tools", "Connect, and show each server's tools", "advanced mcp list --tools"),
    Action(
        "Add",
        "Add a server to evalgate.yaml",
        "advanced mcp add",
        (
            Field("Name", "", "What steps call it, as in mcp:NAME."),
            Field("Command", "", "The command that starts it. Give this or an address.", "none"),
            Field("Address", "--url", "Its URL, if it runs elsewhere.", "none"),
            Field("Variables", "--env", "Names of variables that it may see.", "none", "words"),
            Field("Header", "--header", "As in Authorization: Bearer ${TOKEN}", "none"),
            Field("Roles", "--role", "Only these roles may use it.", "all", "words"),
        ),
    ),
    Action(
        "Remove",
        "Remove a server from evalgate.yaml",
        "advanced mcp remove",
        (Field("Name", "", "The server's name.", "", "choice", choices.servers),),
    ),
)

_WORKFLOWS = (
    Action("List", "Your workflows, and the built-in ones", "list workflows"),
    viewing("View", "Read a workflow's file", file_actions.workflow_file, f.WORKFLOW),
    Action("Roles", "List the system prompts", "list roles"),
    viewing(
        "View a role",
        "Read a system prompt",
        file_actions.prompt_file,
        Field("Role", "", "The prompt's name.", "", "choice", choices.prompts),
    ),
    Action(
        "Graph",
        "Draw a workflow's steps",
        "advanced viz",
        (
            f.WORKFLOW,
            Field("Format", "-f", "Text, or Mermaid.", "text", "choice", choices.fixed("mermaid")),
        ),
    ),
    Action(
        "One step",
        "Run a step by itself, with its checks",
        "advanced step",
        (
            f.WORKFLOW,
            Field("Step", "", "The step's id.", kind="name", choices=choices.steps),
            replace(f.INPUT, unset="none"),
            Field(
                "From", "--from", "A trace with earlier outputs.", "none", "path", choices.traces
            ),
            Field("Upstream", "-u", "An earlier step's output, as STEP=FILE or STEP=TEXT.", "none"),
            *(f.CASE, f.MODEL, f.BUDGET),
        ),
    ),
    Action(
        "RAG index",
        "Index Markdown, text and PDF files",
        "advanced rag index",
        (
            Field("Documents", "-d", "A folder of documents, or one.", "none", "path"),
            switch("Samples", "--samples", "Index rag-pipeline's sample documents instead."),
            f.INDEX,
        ),
    ),
    Action(
        "RAG search",
        "Find the passages that match",
        "advanced rag search",
        (Field("Query", "", "A question, or some words."), f.INDEX),
    ),
    FileAction(
        "Import",
        "Copy in a workflow or a prompt",
        fields=(Field("File", "", "A workflow brings its prompts and cases.", "", "path"),),
        perform=file_actions.import_file,
        equivalent=file_actions.import_command,
    ),
)

_LANGUAGES = choices.fixed(
    FieldChoice("en", "English"), FieldChoice("ko", "한국어 (model-translated)")
)
_SETTINGS = (
    setting(
        "Default model",
        "For workflows that name none",
        "model",
        Field("Model", "", "For workflows that name none", kind="name", choices=choices.models),
    ),
    setting(
        "Language",
        "English, or model-translated 한국어",
        "language",
        Field(
            "Language",
            "",
            "A model translated the Korean. Reports stay in English.",
            kind="choice",
            choices=_LANGUAGES,
        ),
    ),
    viewing("View config", "Read evalgate.yaml", file_actions.config_file),
    Action("Doctor", "Find every problem of the project", "doctor"),
    Action("Init", "Start a project with an example", "init"),
)

MENUS = (
    Menu("Run", _RUN),
    Menu("Analyze", _ANALYZE),
    Menu("Test", _TEST),
    Menu("Monitor", _MONITOR),
    Menu("Traces", (BROWSE, TIMELINE)),
    Menu("MCP", _MCP),
    Menu("Workflows", _WORKFLOWS),
    Menu("Settings", _SETTINGS),
)


def action_for(line: str) -> tuple[Action, dict[str, str]] | None:
    """Find the form that gives a command line, such as the one that a report suggests."""
    for action in (action for menu in MENUS for action in menu.actions):
        if (values := action.read(line)) is not None:
            return action, values
    return None
