import pytest
from browser import CHROMIUM, open_tab
from html_pages import HOSTILE, page_of, page_with_everywhere, write_suite
from trial_factory import make_trial

from evalgate.trials import StepRecord

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
IDS = ".case .name b"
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
    assert tab.texts(IDS) == ["c119"]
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
