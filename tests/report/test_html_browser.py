import pytest
from browser import CHROMIUM, open_tab
from html_pages import HOSTILE, page_of, page_with_everywhere, write_suite
from trial_factory import make_trial

from evalgate import trials as t
from evalgate.commands.run.report import measure_report
from evalgate.gate.tally import Tally
from evalgate.report.html import cases
from evalgate.trials import StepRecord

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
IDS = ".case .name b"
OPEN = ".case[open] .name b"
TOO_WIDE = "document.documentElement.scrollWidth > innerWidth"


@pytest.fixture(scope="module")
def chromium():
    with open_tab() as tab:
        yield tab


@pytest.fixture
def tab(chromium):
    yield chromium
    assert chromium.complaints == []


def test_a_broken_case_is_found_and_its_changed_words_are_marked(cli, write, tab):
    write_suite(write)
    cli("test", "snapshot", "demo")
    write("broken", "n1 n2 n3")
    cli("test", "diff", "demo", "--report", "r.html")
    tab.open("r.html")
    tab.click(".chip[data-tone=broke]")
    assert tab.texts(IDS) == ["c1", "c2", "c3"]
    tab.fill("select", "odd")
    assert tab.texts(IDS) == ["c1", "c3"]
    tab.click("#findings tr:nth-child(2) a")
    assert (len(tab.texts(IDS)), tab.texts(".case[open] .name b")) == (8, ["c2"])
    assert tab.texts(".output") == ["the answer is n2 today", "the answer is unknown today"]
    assert tab.texts("mark") == ["n2", "unknown"]


def test_search_reaches_the_outputs_of_cases_that_are_not_in_view(tab):
    page_of(make_trial(f"c{n:03}", output=f"Reply number {n}!") for n in range(120))
    tab.open("r.html")
    assert tab.texts("[role=status]") == ["50 of 120 cases"]
    tab.click(".more")
    assert len(tab.texts(IDS)) == 120
    tab.fill("input", "119! REPLY")
    assert (tab.texts(IDS), "No case has that phrase" in tab.texts(".partial")[0]) == (["c119"], 1)
    tab.fill("input", "absent")
    assert tab.texts("[role=status]") == ["No case matches."]


def test_a_mixed_case_opens_on_a_pass_beside_a_failure_and_any_repeat_can_be_chosen(tab):
    outputs = ["one red fox ran far", "one grey fox ran off", "one red fox ran"]
    statuses = ["passed", "failed", "failed"]
    page_of(make_trial("a", statuses[n], repeat=n, output=outputs[n]) for n in (2, 0, 1))
    tab.open("r.html")
    tab.click(".case > summary")
    assert tab.texts("mark") == ["red", "far", "grey", "off"]
    tab.click(".pane:last-child .picker :last-child")
    assert (tab.texts(".output"), tab.texts("mark")) == ([outputs[0], outputs[2]], [" far"])


def test_steps_lie_on_a_timeline(tab):
    first = StepRecord("first", "passed", seconds=3.0)
    page_of([make_trial("a", steps=[first, StepRecord("then", "passed", offset=3.0, seconds=1.0)])])
    tab.open("r.html")
    tab.click(".case > summary")
    shares = tab.run("""[...document.querySelectorAll('.track span')].flatMap(bar => {
        const [part, whole] = [bar, bar.parentNode].map(node => node.getBoundingClientRect());
        return [(part.left - whole.left) / whole.width, part.width / whole.width] })""")
    assert shares == pytest.approx([0, 0.75, 0.75, 0.25], abs=0.01)


def test_hostile_text_in_every_field_stays_text_and_fits_a_phone(tab):
    page_with_everywhere(HOSTILE)
    tab.open("r.html", width=375)
    for _ in range(3):  # a case, its steps, their calls
        tab.click("details:not([open]) > summary")
    assert tab.texts("details:not([open])") == []
    assert {"Arguments", "Passage", "System prompt", "Reasoning"} < {*tab.texts("h3")}
    assert all("window.hit=1" in text for text in tab.texts("pre"))
    assert tab.run("[window.hit, document.images.length, document.scripts.length]") == [None, 0, 3]
    assert not tab.run(TOO_WIDE)


def test_the_policy_would_stop_markup_that_slipped_through(chromium, tmp_path):
    source = page_of([make_trial()]).source
    slipped = "<script>window.hit = 1</script><img src=absent.png>"
    (tmp_path / "r.html").write_text(source.replace("<main>", slipped + "<main>"))
    chromium.open("r.html")
    assert (chromium.run("window.hit"), chromium.texts(IDS)) == (None, ["a"])
    assert [each["blockedReason"] for each in chromium.seen("Network.loadingFailed")] == ["csp"]


def test_the_page_follows_light_and_dark(tab):
    page_of([make_trial()])
    reds = []
    for scheme in ("light", "dark"):
        tab.open("r.html", scheme=scheme)
        reds.append(
            int(tab.run("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])
        )
    assert reds[0] > 200 > 50 > reds[1]


def test_a_cases_chat_and_picture_are_shown(cli, write, tab):
    dot = "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="
    write("agent.py", "def a(given): return 'ok'")
    write(
        "workflows/w.yaml",
        f"""
        steps: [{{id: a, python: "agent:a"}}]
        checks: [{{type: not_empty}}]
        cases:
          - history: [{{role: user, content: Hi}}, {{role: assistant, content: Hello}}]
            input: [Which, {{type: image, url: "data:image/gif;base64,{dot}"}}]
        """,
    )
    cli("run", "w", "--report", "r.html")
    tab.open("r.html")
    tab.click(".case > summary")
    assert tab.texts(".detail .text")[:2] == ["user: Hi\nassistant: Hello", "Which"]
    assert tab.run("(i => i.decode().then(() => i.naturalWidth))(document.images[0])") == 1


def test_filters_order_and_the_open_trial_survive_a_reload_and_back_undoes_each(tab):
    statuses = ("passed", "failed", "failed")
    page_of(
        make_trial(f"c{n}", statuses[r] if n % 2 else "passed", repeat=r, output=f"try {r}")
        for n in range(12)
        for r in range(3)
    )
    tab.open("r.html")
    tab.click(".chip[data-tone=mixed]")
    for _ in range(2):
        tab.click(".head > :nth-child(2)")
    tab.click(".case:nth-child(2) [data-trial='1.3']")
    for _ in range(2):
        assert tab.texts(IDS) == ["c11", "c9", "c7", "c5", "c3", "c1"]
        assert (tab.texts(OPEN), tab.texts(".asked .output")) == (["c9"], ["try 2"])
        tab.reload()
    tab.click(".pane:first-child .picker :nth-child(2)")
    tab.reload()
    assert tab.texts(".output") == ["try 1", "try 2"]
    tab.back()
    assert (tab.texts(OPEN), tab.texts(":focus .name b")) == ([], ["c9"])
    tab.back()
    assert tab.texts(IDS)[:2] == ["c1", "c3"]
    tab.back()
    tab.back()
    assert (len(tab.texts(IDS)), tab.texts("[aria-pressed=true]")) == (12, [])


def test_focus_follows_the_keyboard_and_a_far_case_opens_from_its_address(tab):
    page_of(make_trial(f"c{n:03} & é#") for n in range(600))
    tab.open("r.html")
    tab.click(".more")
    tab.press("ArrowDown")
    tab.press("Enter")
    assert (tab.texts(OPEN), tab.in_sight(":focus")) == (["c051 & é#"], True)
    tab.press("Escape")
    assert (tab.texts(OPEN), tab.run("location.hash")) == ([], "")
    tab.run("location.hash = new URLSearchParams({case: 'c590 & é#', label: 'failed'})")
    tab.reload()
    assert (tab.texts(":focus .name b"), tab.in_sight(":focus")) == (["c590 & é#"], True)
    tab.click(".earlier")
    assert tab.texts(":focus .name b") == ["c579 & é#"]


def test_each_listed_case_opens_its_own_variants_trial(tab):
    long = "a-case-whose-id-is-too-long-for-any-table-"
    trials = [
        make_trial(f"{long}{n}", "failed", variant=name, output=f"{name} {n}")
        for n in range(12)
        for name in "abc"
    ]
    tallies = {name: Tally(each for each in trials if each.variant == name) for name in "abc"}
    report = measure_report(tallies, [], gate=True, planned=36)
    report.traces = ["t.jsonl"]
    page_of(trials, report)
    tab.open("r.html")
    assert len(tab.texts("td[data-tone] + td")) == len(tab.texts("td[data-tone] + td a")) == 33
    for name in "cba":
        link = f"a[href$='-1&side={name}']"
        tab.click(link)
        assert (tab.texts(".asked .output"), tab.in_sight(":focus")) == ([f"{name} 1"], True)
        tab.back()
        assert tab.in_sight(f"{link}:focus")
    tab.click("a[href='#label=b%3Afailed']")
    assert tab.texts(".counts:has([aria-pressed=true]) .system") == ["b"]


def test_search_takes_phrases_reads_only_what_is_shown_and_says_what_it_missed(tab, monkeypatch):
    def write_page():
        texts = {"a": "Ticket\n27 is open", "b": "ticket 271", "c": "27 tickets", "d": "none"}
        page_of(make_trial(case, output=text) for case, text in texts.items())
        tab.open("r.html")

    write_page()
    for query, found in (("ticket 27", "ab"), ('"ticket 27"', "a"), ("20270101", ""), ("(", "")):
        tab.fill("input", query)
        assert (tab.texts(IDS), tab.texts(".partial")) == (list(found), [""])
    monkeypatch.setattr(cases, "DETAIL_BYTES", 1)
    write_page()
    tab.fill("input", "ticket 27")
    assert (tab.texts(IDS), tab.texts(".match mark")) == (["a"], ["Ticket\n27"])
    assert "not cover the outputs and steps of 3 cases" in tab.texts(".partial")[0]


@pytest.mark.parametrize("words", [1500, 2800, 60_000])
def test_long_outputs_open_on_their_difference(tab, words):
    old = [f"w{n}" for n in range(words)]
    new = [*old]
    new[words // 5], new[words // 2], new[-words // 5] = "early", "middle", "late"
    outputs = {"passed": " ".join(old), "failed": " ".join(new)}
    page_of(make_trial("a", s, repeat=len(text), output=text) for s, text in outputs.items())
    tab.open("r.html")
    tab.click(".case > summary")
    assert tab.texts(".pane:last-child mark") == ["early", "middle", "late"]
    assert tab.in_sight(".pane:first-child mark") and tab.in_sight(".pane:last-child mark")
    tab.click(".differences button")
    assert tab.in_sight(".pane:last-child mark[aria-current=true]")


@pytest.mark.parametrize(("calls", "forbidden"), [(80, 71), (3000, 1500)])
def test_a_forbidden_call_deep_in_a_long_trial_is_kept_and_in_sight(tab, calls, forbidden):
    tools = [t.ToolCall("search", {"n": n}, result=f"{n} " * 900) for n in range(calls)]
    tools[forbidden - 1] = t.ToolCall("rm", {"path": "/data"}, result="gone")
    score = t.Score("safe", "forbidden_tools", 0.0, False, "expected no call to rm, got rm")
    step = StepRecord("agent", "passed", [t.Attempt("done", tool_calls=tools)])
    page_of([make_trial("a", "failed", steps=[step], scores=[score])])
    tab.open("r.html")
    tab.click(".case > summary")
    tab.run("document.querySelector('.timeline').scrollIntoView()")
    assert tab.texts(".evidence .who") == [f"{forbidden} rm"]
    assert (tab.texts(".evidence pre")[1], tab.in_sight(".evidence .who")) == ("gone", True)


def test_messages_model_calls_and_tool_calls_are_one_timeline_with_no_made_up_figure(tab):
    asked = t.ToolCall("find", {"order": 7}, "id1")
    replies = t.Reply("Let me look.", tool_calls=[asked]), t.Reply("It shipped.")
    calls = [t.Call(r.text, "openai", "m", t.Usage(), reply=r) for r in replies]
    messages = [
        t.Message("user", "Where is it?"),
        t.Message("assistant", "Let me look.", [asked]),
        t.Message("tool", "shipped", tool_call_id="id1"),
        t.Message("assistant", "It shipped."),
        t.Message("assistant", "Anything else?"),
    ]
    attempt = t.Attempt("ok", calls, [asked], [t.Source("faq.md")], messages=messages)
    page_of([make_trial("a", steps=[StepRecord("agent", "passed", [attempt])])])
    tab.open("r.html")
    tab.click(".case > summary")
    tab.click(".tool > summary")
    assert tab.texts(".who") == ["user", "model", "1 find", "model", "assistant"]
    assert (tab.texts(".tool pre")[1], tab.texts(".source > summary")) == ("shipped", ["faq.md"])
    assert "0 ms" not in tab.texts(".detail")[0]


def test_every_tag_is_in_the_menu_and_in_a_table_that_sorts_and_filters(tab):
    tags = [f"t{n}" for n in range(1200)]
    tagged = (t.CaseRecord(f"c{n}", "d", tags=tags[20 * n : 20 * n + 20]) for n in range(60))
    trials = [make_trial(case, "failed" if case.id == "c9" else "passed") for case in tagged]
    report = measure_report({"default": Tally(trials)}, [], gate=True, planned=60)
    report.traces = ["t.jsonl"]
    page_of(trials, report)
    tab.open("r.html")
    tab.click("table:has(.rest) th:first-child button")
    assert tab.texts(".unfolded td:first-child") == tags
    tab.click("a[href='#tag=t1199']")
    assert tab.texts(IDS) == ["c59"]
    tab.run("document.querySelector('[name=tag]').dispatchEvent(new Event('pointerdown'))")
    assert len(tab.texts("[name=tag] option")) == 1201
    tab.back()
    tab.fill("[name=check]", "equals")
    assert tab.texts(IDS) == ["c9"]


def test_right_to_left_text_starts_on_the_right(tab):
    text = "أين Order7 طلبي"
    score = t.Score("equals", "equals", 0.0, False, f'expected "x", got "{text}"')
    page_of([make_trial(t.CaseRecord("a", "d", text), "failed", scores=[score])])
    tab.open("r.html")
    for selector in (".name > span", ".why bdi"):
        first, last = tab.run(f"""[1, {len(text) - 1}].map(at => {{
            const range = new Range(), node = document.querySelector('{selector}').firstChild;
            range.setStart(node, at), range.setEnd(node, at + 1);
            return range.getBoundingClientRect().left }})""")
        assert first > last
