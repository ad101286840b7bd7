from pathlib import Path

import pytest
from fake_host import PERSON, TOKEN

from evalgate.ci.comment import post_comment
from evalgate.ci.hosts import TOKEN_VARIABLE, find_host
from evalgate.report.files import write_reports
from evalgate.report.model import Report, Section


@pytest.fixture(params=["github", "github with a person's token", "gitlab"])
def post(request, host):
    job = host.variables(request.param.split()[0]) | {TOKEN_VARIABLE: TOKEN}
    if "person" in request.param:
        host.me = {"login": "maintainer", "type": "User"}

    def post_report(verdict, text="", gate="triage", passed=False):
        path, data = Path("r.md"), Path("r.json")
        path.unlink(missing_ok=True)
        if verdict:
            write_reports(
                Report("diff", gate, verdict, sections=[Section(text=text)]), [path, data]
            )
        post_comment(find_host(job), 5, gate, path, passed=passed)
        return [comment["body"] for comment in host.comments if comment["user"] is host.me]

    return post_report


def test_each_gate_keeps_one_comment_however_long_the_thread(post, host):
    for _ in range(120):
        host.add_comment("Looks good", PERSON)
    post("fail")
    post("fail", gate="billing")
    triage, billing = post("pass", passed=True)
    assert ("PASS: triage" in triage, "FAIL: billing" in billing) == (True, True)


def test_a_persons_copy_of_the_comment_is_never_edited(post, host):
    (copied,) = post("fail")
    host.comments.clear()
    host.add_comment(copied, PERSON)
    assert (len(post("pass", passed=True)), host.comments[0]["body"]) == (1, copied)


def test_no_pass_stays_up_after_a_job_that_gave_none(post):
    for verdict in (None, "pass"):
        post("pass", passed=True)
        (body,) = post(verdict)
        assert ("No verdict" in body, "PASS" in body) == (True, False)


def test_text_in_a_report_neither_commands_nor_mentions(post):
    (body,) = post("fail", "/merge @all <!-- x -->")
    assert ("\n/" in body, "@all" in body, body.count("<!-- ")) == (False, False, 2)
    assert "\\<!-- x" in body
