import json
from pathlib import Path

import pytest

from evalgate.base.files.yaml import read_yaml


def convert(cli, file):
    result = cli("init", "--from", file, "--json")
    assert result.code == 0, result.stderr
    return [one["what"] for one in result.json["not_carried_over"]]


def test_a_promptfoo_suite_runs_with_its_prompts_variables_and_assertions(cli, write, provider):
    chat = [{"role": "system", "content": "Be brief"}]
    write(
        "evals/chat.json", json.dumps([*chat, {"role": "user", "content": "Say {{Word}}{{end}}"}])
    )
    write("evals/word.txt", "ant\n")
    write("evals/more.csv", "Word,__expected,__description\ncow,not-icontains: COW,The cow\n")
    write(
        "evals/promptfooconfig.yaml",
        """
        prompts: [file://chat.json, {raw: "Only {{ Word }}", label: Short}]
        providers:
          - {id: "anthropic:messages:claude-haiku-4-5", config: {max_tokens: 50}}
        assertionTemplates: {said: {type: starts-with, value: Say}}
        defaultTest: {assert: [$ref: "#/assertionTemplates/said"]}
        tests:
          - description: Animals
            vars: {Word: [file://word.txt, bee], end: "!"}
            assert: [{type: contains-any, value: [ant, bee]}]
          - file://more.csv
        """,
    )
    assert convert(cli, "evals/promptfooconfig.yaml") == []
    provider.reply = lambda request: request.prompt
    result = cli("run", "promptfoo", "--trace-jsonl", "-")
    trials = map(json.loads, result.stdout.splitlines())
    assert {t["case"]["id"]: (t["output"], t["status"], len(t["scores"])) for t in trials} == {
        "animals": ("Say ant!", "passed", 2),
        "animals-2": ("Say bee!", "passed", 2),
        "the-cow": ("Say cow", "failed", 2),
    }
    assert {(r.system, r.body["max_tokens"]) for r in provider.requests} == {("Be brief", 50)}
    cli("run", "promptfoo", "--variant", "short", "--case", "the-cow")
    assert (provider.requests[-1].system, provider.requests[-1].prompt) == ("", "Only cow")


def test_all_that_promptfoo_alone_can_do_is_listed_and_no_key_is_copied(cli, write):
    write(
        "promptfooconfig.yaml",
        """
        prompts: ["{{q}}", file://make.py:prompt]
        providers:
          - id: openai:gpt-4o
            config: {apiKey: hunter2hunter2, tools: [a], headers: {X-Token: hunter2hunter2}}
          - file://provider.js
        defaultTest:
          options: {transform: output.trim()}
          assert: [{type: similar, value: a}]
        tests:
          - vars: {q: a}
            threshold: 0.5
            assert:
              - {type: javascript, value: output.length}
              - {type: contains, value: a, transform: output.trim()}
              - {type: regex, value: "("}
              - {type: is-json}
          - https://example.com/sheet
        extensions: [file://hooks.js]
        """,
    )
    assert sorted(convert(cli, "promptfooconfig.yaml")) == [
        '"extensions"',
        '"openai:gpt-4o: config.apiKey"',
        '"openai:gpt-4o: config.tools"',
        '"options.transform"',
        '"threshold"',
        'assertion "contains" with "transform"',
        'assertion "javascript"',
        'assertion "regex"',
        'assertion "similar"',
        'prompt "make.py:prompt"',
        'provider "file://provider.js"',
        'the tests in "https://example.com/sheet"',
        'the value of the header "X-Token"',
    ]
    (case,) = read_yaml(Path("cases/promptfoo.yaml"))
    assert (case["tags"], [check["type"] for check in case["checks"]]) == (
        ["lost-check"],
        ["format"],
    )
    workflow = Path("workflows/promptfoo.yaml").read_text()
    assert '# NOT CARRIED OVER: assertion "javascript" (promptfooconfig.yaml:13)' in workflow
    assert "hunter2" not in workflow + Path("evalgate.yaml").read_text()


def test_an_http_provider_becomes_an_http_step(cli, write):
    write(
        "api.yaml",
        """
        prompts: ["Q: {{q}}"]
        providers:
          - id: https
            config:
              url: "{{env.BOT}}/chat"
              body: {text: "{{prompt}}"}
              transformResponse: json.replies[0]
        tests: [{vars: {q: a}}]
        """,
    )
    assert convert(cli, "api.yaml") == []
    assert read_yaml(Path("workflows/api.yaml"))["steps"][0]["http"] == {
        "url": "${BOT}/chat",
        "method": "POST",
        "body": {"text": "Q: {{q}}"},
        "output": "replies[0]",
    }


@pytest.fixture
def matrix(write):
    write("profiles/old.yaml", "data: {system_prompt: Old, tools: ['builtin:read_file']}")
    write("profiles/prod.yaml", "data: {system_prompt: Prod, tools: ['builtin:read_file'], k: 1}")
    write(
        "models/small.yaml",
        "{provider: anthropic, model_name: claude-haiku-4-5, api_key_env: ANTHROPIC_API_KEY}",
    )
    write("case_sets/all.yaml", "cases: [rename, standup, made]")
    write(
        "cases/rename.yaml",
        "{instruction: Go, file_name: a, initial_content: x, expected_output: y}",
    )
    write(
        "cases/calendar.py",
        """
        raise SystemExit("never run")
        @case(tags=["must"], data={"user_prompt": "Book it"})
        def standup(): ...
        @case(data=load())
        def made(): ...
        """,
    )
    return write(
        "matrices/nightly.yaml",
        """
        profiles: [old, prod]
        models: [small]
        case_sets: [all]
        run: {max_retries: 1}
        gate:
          baseline: prod
          regression:
            min_like_for_like_share: 0.4
            bounds:
              like_for_like:
                pass_rate_min_delta: -0.03
                max_regressed_cells: 2
                metric_mean_max_delta: {tokens_spent: 250}
          limits: {overall: {pass_rate_min: 0.85, pass_rate_mni: 1}}
        """,
    )


def test_a_gategrid_matrix_gives_variants_cases_and_rules(cli, matrix, provider):
    assert convert(cli, matrix) == [
        'case "made"',
        '"run.max_retries"',
        '"gate: overall.pass_rate_mni"',
    ]
    assert read_yaml(Path("workflows/nightly.yaml"))["rules"] == [
        {"metric": "overlap", "condition": ">= 0.4"},
        {"metric": "cases_broken", "condition": "<= 2"},
        {"metric": "pass_rate", "condition": ">= -0.03", "compare": "change"},
        {"metric": "tokens", "condition": "<= 250", "compare": "change"},
        {"metric": "pass_rate", "condition": ">= 0.85"},
    ]
    cli("run", "nightly", "--variant", "all", "--no-gate")
    assert {(request.system, request.prompt) for request in provider.requests} == {
        (system, prompt) for system in ("Prod", "Old") for prompt in ("Go", "Book it")
    }


def test_an_evaluator_that_is_not_rewritten_yet_lets_nothing_pass(cli, matrix, write, provider):
    write("evaluators/done.py", "from gategrid import evaluator\n@evaluator\ndef done(ctx, a): ...")
    assert 'evaluator "done"' in convert(cli, matrix)
    result = cli("run", "nightly")
    assert (result.code, "gategrid" in result.text) == (2, True)


def evalset(first, answer):
    def turns(number, text):
        asked, said = ({"parts": [{"text": one}]} for one in (f"q{number}", text))
        return [{"user_content": asked, "final_response": said}]

    cases = [
        {
            "eval_id": f"c{n}",
            "conversation": turns(n, "red"),
            "actual_conversation": turns(n, answer),
        }
        for n in range(first, first + 10)
    ]
    return json.dumps({"eval_cases": cases})


JUDGE = {"llm_judge": {"judge_model": {"api_key": "hunter2"}}}
METRICS = [
    {"metric_name": "final_response_avg_score", "threshold": 1},
    {"metric_name": "llm_rubric_knowledge_recall", "criterion": JUDGE},
]
FLAT = {
    "mode": "trace",
    "evaluate": {"metrics": METRICS},
    "baseline_prompt_path": "old.md",
    "candidate_prompt_path": "new.md",
    "gate": {"protected_case_ids": ["c10"], "surprise": 1},
    **{
        f"{s}_{side}_evalset": f"{s}-{side}.json"
        for s in ("train", "val")
        for side in ("baseline", "candidate")
    },
}
IMPROVED = {"train_evalset": "train-candidate.json", "validation_evalset": "val-candidate.json"}
NESTED = {
    "config_version": 1,
    "execution": {"mode": "trace"},
    "inputs": {
        "train_evalset": "train-baseline.json",
        "validation_evalset": "val-baseline.json",
        "optimizer_config": "optimizer.json",
    },
    "prompts": [{"name": "system", "path": "old.md"}],
    "trace_inputs": {"candidates": {"improve": IMPROVED | {"prompts": [{"path": "new.md"}]}}},
    "case_labels": {"critical_case_ids": ["c10"]},
    "gate": {"surprise": 1},
}


@pytest.mark.parametrize("pipeline", [FLAT, NESTED])
def test_a_pipeline_judges_its_recorded_candidate(cli, write, pipeline):
    for split, first in (("train", 0), ("val", 10)):
        write(f"loop/{split}-baseline.json", evalset(first, "mud"))
        write(f"loop/{split}-candidate.json", evalset(first, "red"))
    write("loop/old.md", "Guess.")
    write("loop/new.md", "Think.")
    write("loop/optimizer.json", json.dumps({"evaluate": {"metrics": METRICS}}))
    write("loop/pipeline.json", json.dumps(pipeline))
    result = cli("init", "--from", "loop/pipeline.json", "--json").json
    lost = {one["what"] for one in result["not_carried_over"]}
    assert lost == {'metric "llm_rubric_knowledge_recall"', '"gate.surprise"'}
    assert read_yaml(Path("workflows/pipeline.yaml"))["improve"]["protected_case_ids"] == ["c10"]
    judged = cli(*result["next"].split()[1:], "--json")
    assert (judged.code, judged.json["decision"]) == (0, "accepted")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: b", "none of the files that can be converted"),
        ("{providers: [echo], defaultTest: [a]}", '"defaultTest" should be a mapping'),
        ("{providers: [echo], prompts: [file://gone.txt]}", 'no prompt file "gone.txt"'),
        ('{providers: [echo], tests: [$ref: "#/tests/0"]}', "in a circle"),
        ("{profiles: [gone]}", 'there is no "profiles/gone.yaml"'),
        ("{providers: [echo], tests: [vars: {a: b}]}", "cases/a.yaml: this file exists"),
    ],
)
def test_a_refusal_writes_nothing(cli, write, text, said):
    mine = write("cases/a.yaml", "mine")
    result = cli("init", "--from", write("a.yaml", text))
    assert (result.code, said in result.text) == (2, True), result.text
    assert (mine.read_text(), Path("workflows").exists()) == ("mine", False)


def test_an_assertion_with_no_weight_fails_nothing(cli, write, provider):
    write(
        "promptfooconfig.yaml",
        """
        prompts: ["Say {{word}}"]
        providers: ["anthropic:messages:claude-haiku-4-5"]
        tests:
          - vars: {word: ant}
            assert: [{type: contains, value: ant}, {type: contains, value: bee, weight: 0}]
        """,
    )
    assert convert(cli, "promptfooconfig.yaml") == []
    provider.reply = lambda request: request.prompt
    assert cli("run", "promptfoo").code == 0
