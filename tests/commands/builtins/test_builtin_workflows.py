"""Each built-in runs end to end on scripted replies, and its checks stop the bad ones."""

import json
from pathlib import Path

import pytest
from pdf_factory import make_pdf

from evalgate.project.folder import BUILTIN

ROLES = {path.stem: path.read_text().strip() for path in (BUILTIN / "prompts").glob("*.md")}
SUMMARY = (
    "# Travel\nBook 14 days ahead [1]. Hotels cost up to 140 euros [2], or 210 in capitals [3]."
)
OPERATION = {"operationId": "one", "responses": {"200": {"description": "Done"}}}
GOOD = {
    "document-surveyor": {"title": "Travel", "kind": "policy", "reader": "staff", "topics": ["a"]},
    "document-extractor": {
        "quotes": ["Book trips at least 14 days ahead.", "A hotel may cost up to 140\neuros"]
    },
    "document-skeptic": {"quotes": ["In capital cities the limit is 210 euros."]},
    "document-writer": "Book early [1].",
    "document-auditor": {"problems": ["It leaves out hotels."]},
    "document-editor": SUMMARY,
    "review-reader": "It builds a query from a request.",
    "review-finder": {"defects": []},
    "review-reporter": "Verdict: request changes\n## critical: users.py:11\nSQL injection.",
    "bug-triager": {
        "symptom": "500",
        "wanted": "",
        "evidence": ["division by zero"],
        "unknown": [],
    },
    "bug-diagnoser": {"reasoning": "", "cause": "Empty.", "alternatives": [], "confidence": "high"},
    "bug-fixer": "```\nif not ratings: return None\n```",
    "bug-verifier": "## Root cause\nNo ratings.\n## Fix\nReturn None.\n## Verification\nTry [].",
    "api-analyst": {"resources": ["a"], "operations": ["b"], "rules": [], "assumptions": []},
    "api-designer": {
        "openapi": "3.1.0",
        "info": {"title": "Bookmarks", "version": "1"},
        "paths": {"/bookmarks": {"get": OPERATION}},
    },
    "api-writer": "".join(
        f"## {operation}\n```\n{{}}\n```\n"
        for operation in ("POST /bookmarks", "GET /bookmarks", "DELETE /bookmarks/{id}")
    ),
    "translation-preparer": {"language": "English", "keep": []},
    "translation-translator": "La bibliothèque est fermée le lundi.",
    "translation-back-translator": {"translation": "Shut on Monday.", "is_in_said_language": True},
    "rag-query-writer": "refund days",
    "rag-answerer": "It takes 5 working days [1].",
    "rag-verifier": "It takes 5 working days [1].\nSources:\n[1] returns.md",
    "judge": {"reason": "Sound.", "score": 0.9},
}
# A case that the replies above answer, the number of steps, and the number of cases.
BUILTINS = {
    "document-pipeline": ("travel-policy", 8, 2),
    "code-review": ("sql-injection", 3, 3),
    "bug-fix": ("empty-average", 4, 2),
    "api-design": ("bookmarks", 3, 2),
    "translation": ("opening-hours", 3, 3),
    "rag-pipeline": ("refund-time", 4, 4),
}
LOW = {"reason": "Unsound.", "score": 0.4}


def role_of(request):
    return next((role for role, text in ROLES.items() if request.system.startswith(text)), "judge")


@pytest.fixture
def run(cli, provider):
    def scripted(workflow, *flags, replies=None):
        def reply(request):
            given = (GOOD | (replies or {}))[role_of(request)]
            return given if isinstance(given, str) else json.dumps(given)

        provider.reply = reply
        if workflow == "rag-pipeline":
            assert cli("advanced", "rag", "index", "--samples").code == 0
        return cli("run", workflow, "--trace-jsonl", "trace.jsonl", *flags)

    return scripted


def trials():
    return [json.loads(line) for line in Path("trace.jsonl").read_text("utf-8").splitlines()]


def failed_checks(trial):
    last_attempts = [step["attempts"][-1] for step in trial["steps"] if step.get("attempts")]
    scores = [score for part in (trial, *last_attempts) for score in part.get("scores", [])]
    return {score["name"] for score in scores if not score["passed"] and not score.get("skipped")}


def prompt_for(provider, role):
    return next(request.prompt for request in provider.requests if role_of(request) == role)


@pytest.mark.parametrize("workflow", BUILTINS)
def test_replies_pass_the_case_that_they_answer_and_no_other(run, workflow):
    case, steps, cases = BUILTINS[workflow]
    cause = {"judge": LOW} if workflow == "bug-fix" else {}  # there, only a judge can tell
    assert run(workflow, replies=cause).code == 1
    assert [trial["status"] for trial in trials()].count("failed") == cases - 1 + bool(cause)

    Path("trace.jsonl").unlink()
    result = run(workflow, "--case", case)
    assert result.code == 0, result.text
    assert len(trials()[0]["steps"]) == steps


@pytest.mark.parametrize(
    ("workflow", "role", "reply", "check"),
    [
        (
            "document-pipeline",
            "document-extractor",
            {"quotes": ["4 days early"]},
            "extract.verbatim",
        ),
        ("document-pipeline", "document-skeptic", {"quotes": [" "]}, "caveats.verbatim"),
        ("document-pipeline", "document-editor", f"{SUMMARY} Fly [4].", "revise.citations"),
        ("document-pipeline", "document-editor", "# Travel\nBook 14 days ahead [1].", "key_facts"),
        ("document-pipeline", "judge", LOW, "revise.groundedness"),
        ("code-review", "review-finder", {"defects": [{"line": 3}]}, "find.json_schema"),
        ("code-review", "review-reporter", "Looks fine.", "report.verdict"),
        ("code-review", "review-reporter", "Verdict: approve\nNo injection.", "right_verdict"),
        ("bug-fix", "bug-triager", GOOD["bug-triager"] | {"evidence": ["OOM"]}, "triage.verbatim"),
        ("bug-fix", "bug-fixer", "Be more careful.", "fix.code"),
        ("bug-fix", "judge", {"reason": "Partly.", "score": 0.75}, "verify.sound"),
        ("api-design", "api-designer", GOOD["api-designer"] | {"paths": {}}, "openapi.shape"),
        ("api-design", "api-writer", "## GET /bookmarks\nNo example.", "document.examples"),
        (
            "translation",
            "translation-translator",
            "The library is closed on Monday.",
            "translate.translated",
        ),
        (
            "translation",
            "translation-back-translator",
            {"translation": "Shut.", "is_in_said_language": False},
            "right_language",
        ),
        ("translation", "judge", {"reason": "Partly.", "score": 0.75}, "accuracy"),
        ("rag-pipeline", "rag-verifier", "5 working days.", "answer.cites_or_declines"),
        ("rag-pipeline", "rag-verifier", "5 working days [9].", "answer.citations"),
        ("rag-pipeline", "rag-verifier", "Soon [1].\nSources:\n[1] faq.md", "answer.sources"),
        ("rag-pipeline", "judge", LOW, "answer.groundedness"),
    ],
)
def test_a_bad_reply_fails_its_check(run, workflow, role, reply, check):
    assert run(workflow, "--case", BUILTINS[workflow][0], replies={role: reply}).code == 1
    assert check in failed_checks(trials()[0])


def test_a_pdf_is_summarised_with_references_in_its_own_words(run, tmp_path):
    pages = ("Book trips at least 14 days ahead.", "A hotel may cost up to 140 euros.")
    make_pdf(tmp_path / "policy.pdf", *pages, "In capital cities the limit is 210 euros.")
    result = run("document-pipeline", "-i", "policy.pdf")
    assert result.code == 0, result.text
    assert result.stdout == (
        f"{SUMMARY}\n\n## References\n\n[1] Book trips at least 14 days ahead.\n\n"
        "[2] A hotel may cost up to 140 euros\n\n[3] In capital cities the limit is 210 euros.\n"
    )


def test_the_back_translation_never_sees_the_original(run, provider):
    result = run("translation", "-i", "The library is closed on Monday.", "--variant", "french")
    assert (result.code, result.stdout) == (0, "La bibliothèque est fermée le lundi.\n")
    assert "into French" in prompt_for(provider, "translation-translator")
    assert "library" not in prompt_for(provider, "translation-back-translator")
    assert "library" in prompt_for(provider, "judge")


def test_retrieved_passages_reach_the_judge(run, provider):
    assert run("rag-pipeline", "-i", "How long does a refund take?").code == 0
    assert "[1] returns.md\n## Refunds" in prompt_for(provider, "judge")


def test_declining_is_right_where_the_documents_are_silent(run):
    replies = {"rag-verifier": "The documents do not say."}
    assert run("rag-pipeline", "--case", "not-covered", replies=replies).code == 0


def test_rag_pipeline_says_how_to_index_before_any_call(cli, provider):
    result = cli("run", "rag-pipeline")
    assert result.code == 2 and "--samples" in result.stderr
    assert not provider.requests
