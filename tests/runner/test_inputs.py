import base64
import json
import shutil
import sys
from pathlib import Path

import pytest
from fake_provider import Answer
from pdf_factory import make_pdf

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
ENCODED = base64.b64encode(PNG).decode()
DATA_URL = f"data:image/png;base64,{ENCODED}"
CHAT = [
    {"role": "system", "content": "Be brief"},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "2 + 2?"},
]


@pytest.fixture
def suite(write, cli):
    """Write a workflow, run it, and return the result with its trials."""
    Path("data").mkdir()
    Path("data/cat.png").write_bytes(PNG)
    Path("data/dog.png").write_bytes(PNG + b"dog")

    def run(cases, *options, step=None, **keys):
        workflow = {"model": "haiku", "steps": [{"id": "a", **(step or {})}], "cases": cases}
        write("workflows/w.yaml", json.dumps(workflow | {"checks": [{"type": "not_empty"}]} | keys))
        result = cli("run", "w", "--trace-jsonl", "-", *options)
        result.trials = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run


def files_in(request):
    """Return the bytes of each file in a request, in either protocol."""
    parts = (p for m in request.messages if isinstance(m["content"], list) for p in m["content"])
    found = (p.get("source", {}).get("data") or p.get("image_url", {}).get("url") for p in parts)
    return [base64.b64decode(data.rpartition(",")[2]) for data in found if data]


@pytest.mark.parametrize("model", ["haiku", "openai:local"])
def test_a_chat_reaches_the_model_as_messages(suite, provider, model):
    assert suite([{"input": CHAT}], model=model, step={"prompt": "Q: {{ input }}"}).code == 0
    (request,) = provider.requests
    assert [message["role"] for message in request.messages] == ["user", "assistant", "user"]
    assert (request.system, request.prompt) == ("Be brief", "Q: 2 + 2?")


def test_a_chat_that_is_all_system_text_is_still_asked(suite, provider):
    suite([{"input": [CHAT[0], {"role": "system", "content": "2 + 2?"}]}])
    assert (provider.requests[0].system, provider.requests[0].prompt) == ("Be brief", "2 + 2?")


def test_an_answered_chat_is_only_ever_a_transcript_that_a_prompt_asks_for(suite, provider):
    refused = suite([{"input": CHAT[:3]}])
    assert (refused.code, provider.requests) == (2, [])
    assert "ends with the assistant's answer" in refused.text
    suite([{"input": CHAT[:3]}], step={"prompt": "Rate: {{ input }}"})
    suite([{"input": CHAT}], step={"prompt": "{{ input[1].content }}"})
    assert [r.prompt for r in provider.requests] == [f"Rate: {json.dumps(CHAT[:3])}", "Hi"]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": DATA_URL}},
        {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/jpeg", "data": ENCODED},
        },
        {"type": "image", "image": "data/cat.png"},
        {"type": "input_image", "image_url": "file://data/cat.png"},
    ],
)
def test_a_content_part_is_sent_and_the_trace_only_refers_to_it(suite, provider, part):
    content = [{"type": "text", "text": "What is it?"}, part]
    result = suite([{"input": content}, {"input": [{"role": "user", "content": content}]}])
    assert [(files_in(r), r.prompt) for r in provider.requests] == [([PNG], "What is it?")] * 2
    assert provider.requests[0].messages[0]["content"][0]["source"]["media_type"] == "image/png"
    (file,) = result.trials[0]["case"]["attachments"].values()
    assert (Path(file["path"]).read_bytes(), ENCODED in result.stdout) == (PNG, False)


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [(None, [PNG, PNG + b"dog"]), ("Look", [PNG, PNG + b"dog"]), ("{{ other }}", [PNG + b"dog"])],
)
def test_a_column_names_a_file_whose_name_the_model_never_sees(
    suite, provider, write, prompt, sent
):
    make_pdf(Path("data/book.pdf"), "Cats")
    write("data/c.csv", "input,image,other,source\nWhich?,cat.png,dog.png,book.pdf\n")
    suite("data/c.csv", model="openai:local", step={"prompt": prompt})
    assert files_in(provider.requests[0]) == sent
    assert ".png" not in json.dumps(provider.requests[0].body)


def test_a_folder_of_pictures_and_pdfs_is_a_suite(suite, provider, write):
    make_pdf(Path("data/memo.pdf"), "Pay 42")
    write("data/cat.expected.txt", "cat")
    trials = suite("data", "-j", "1").trials
    assert {t["case"]["id"]: t["case"].get("expected") for t in trials} == {
        "cat": "cat",
        "dog": None,
        "memo": None,
    }
    sent = {files_in(request)[0]: request.prompt for request in provider.requests}
    assert sent[PNG] == "[attached picture]"
    assert sent[Path("data/memo.pdf").read_bytes()] == "[attached PDF]"
    suite({"path": "data", "attach": []}, "--case", "memo")
    assert (files_in(provider.requests[-1]), provider.requests[-1].prompt) == ([], "Pay 42")


def test_a_changed_file_is_an_edited_case_and_a_moved_project_is_not(suite, provider, cli):
    def identity(trial):
        return trial["case"]["id"], trial["case"]["digest"]

    before = identity(*suite([{"input": "data/cat.png"}]).trials)
    shutil.copytree(".", "../moved", dirs_exist_ok=True)
    assert identity(cli("run", "w", "--root", "../moved", "--trace-jsonl", "-").json) == before
    Path("data/cat.png").write_bytes(PNG + b"new")
    after = identity(*suite([{"input": "data/cat.png"}]).trials)
    assert (after[0], after[1] == before[1]) == (before[0], False)


def test_a_picture_stays_in_a_conversation_and_reaches_each_cases_judge(suite, provider):
    def reply(request):
        if not request.system.startswith("You grade"):
            return "A cat"
        return json.dumps({"score": int(files_in(request) == [PNG])})

    provider.reply = reply
    cases = [{"id": n, "turns": ["Look", "So?"], "image": f"data/{n}.png"} for n in ("cat", "dog")]
    trials = suite(cases, checks=[{"type": "judge", "rubric": "Fits the picture"}]).trials
    assert {t["case"]["id"]: t["status"] for t in trials} == {"cat": "passed", "dog": "failed"}
    second = next(request for request in provider.requests if request.prompt == "So?")
    assert [isinstance(m["content"], list) for m in second.messages][:2] == [True, False]
    assert len(files_in(second)) == 1


def test_a_judge_reads_a_chat_as_a_conversation(suite, provider):
    provider.reply = lambda request: '{"score": 1}'
    suite([{"input": CHAT}], checks=[{"type": "relevance"}])
    material = " ".join(provider.requests[-1].prompt.split())
    assert "user: Hi assistant: Hello </conversation> <question> 2 + 2? </question>" in material


def test_a_python_agent_gets_paths_and_parts_that_an_sdk_takes(suite, write):
    write("agent.py", "def a(given, context):\n    return [given, context.attachments]")
    cases = [{"input": "data/cat.png"}, {"input": [{"type": "image", "path": "data/cat.png"}]}]
    trials = suite([*cases, {"input": CHAT}], "-j", "1", step={"python": "agent:a"}).trials
    path = str(Path("data/cat.png").absolute())
    files = [{"media_type": "image/png", "path": path}]
    assert [trial["output"] for trial in trials] == [
        [path, files],
        [[{"type": "image_url", "image_url": {"url": DATA_URL}}], files],
        [CHAT, []],
    ]


def test_a_command_and_an_endpoint_get_the_files(suite, provider):
    case = [{"input": "Which?", "photo": "data/cat.png"}]
    code = "import os, json; print(json.loads(os.environ['EVALGATE_ATTACHMENTS'])[0]['path'])"
    (trial,) = suite(case, step={"command": [sys.executable, "-c", code]}).trials
    assert Path(trial["output"]).read_bytes() == PNG
    provider.reply = lambda request: Answer(body={"text": "ok"})
    suite(case, step={"http": {"url": f"{provider.url}/v1/messages"}})
    sent = {"input": "Which?", "attachments": [{"media_type": "image/png", "url": DATA_URL}]}
    assert provider.requests[0].body == sent


def test_the_page_shows_a_picture_only_while_it_is_the_one_that_was_sent(suite, provider, cli):
    suite([{"input": "data/cat.png", "history": CHAT[1:3]}])
    cli("run", "w", "--trace-jsonl", "t.jsonl", "--report", "a.html")
    assert DATA_URL in Path("a.html").read_text()
    Path("data/cat.png").write_bytes(PNG + b"new")
    cli("advanced", "gate", "t.jsonl", "--rules", "default", "--report", "b.html")
    assert "the file has changed since this run" in Path("b.html").read_text()


def test_a_failed_case_with_a_picture_becomes_a_case_that_still_has_it(suite, provider, cli, write):
    write("data/c.jsonl", json.dumps({"input": "Which?", "image": "cat.png", "history": CHAT[:3]}))
    result = suite("data/c.jsonl", checks=[{"type": "contains", "value": "cat"}])
    cli("advanced", "to-cases", "-", "-o", "new.yaml", stdin=result.stdout)
    suite("new.yaml")
    assert provider.requests[1].body == provider.requests[0].body
    assert (
        "1 already there"
        in cli("advanced", "to-cases", "-", "-o", "data/c.jsonl", stdin=result.stdout).text
    )


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("input,image\na,gone.png", 'c.csv:2: there is no file "gone.png"'),
        ("input\ncat.png\ncta.png", 'c.csv:3: there is no file "cta.png"'),
        ("input\nbig.png", "may have 20 MB together"),
        ("input\ntext.png", "is not a PNG, JPEG, GIF, WebP or PDF"),
        ("input\nlfs.png", "is a Git LFS pointer"),
        ("input\n../../outside.png", "lies outside the project"),
        ('input\n"[{""type"": ""input_audio""}]"', "holds sound"),
    ],
)
def test_a_file_that_cannot_be_sent_is_refused_before_any_call(suite, provider, write, rows, said):
    with Path("data/big.png").open("wb") as file:
        file.truncate(21 * 2**20)
    write("data/text.png", "words")
    write("data/lfs.png", "version https://git-lfs.github.com/spec/v1")
    Path("../outside.png").write_bytes(PNG)
    write("data/c.csv", rows)
    result = suite("data/c.csv")
    assert (result.code, provider.requests) == (2, [])
    assert said in result.text


def test_text_that_only_mentions_a_file_stays_text(suite, provider, write):
    write("data/c.csv", "input,file_name\nRename it to cat.png,logo.png\nlogo.png,a.pdf\n")
    assert suite("data/c.csv", "-j", "1").code == 0
    assert [request.prompt for request in provider.requests] == ["Rename it to cat.png", "logo.png"]


def test_a_single_input_may_be_a_picture(suite, provider, cli):
    suite([{"input": "a"}])
    assert cli("run", "w", "-i", "data/cat.png").code == 0
    assert files_in(provider.requests[-1]) == [PNG]


def test_one_question_about_two_pictures_is_two_inputs_to_improve(suite, provider, cli, write):
    write("prompts/looker.md", "Look.")
    splits = ("train", "validation", *["test"] * 6)
    for number in range(len(splits)):
        Path(f"data/{number}.png").write_bytes(PNG + bytes([number]))
    cases = [
        {"input": "Which?", "image": f"data/{n}.png", "split": s} for n, s in enumerate(splits)
    ]
    suite(cases, step={"role": "looker"})
    result = cli("advanced", "improve", "w", "--dry-run")
    assert result.code == 0, result.text
