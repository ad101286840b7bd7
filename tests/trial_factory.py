from evalgate.trials import FORMAT, CaseRecord, Fault, Run, Score, SystemRecord, Trial


def make_trial(case="a", status="passed", **fields):
    """Return a trial with one `equals` score that agrees with its status."""
    if isinstance(case, str):
        case = CaseRecord(case, f"digest-{case}", input=f"input {case}", expected="right")
    passed = status == "passed"
    reason = "" if passed else 'expected "right", got "wrong"'
    defaults = {
        "format": FORMAT,
        "run": Run("20270101-000000-000000-test", planned=1),
        "workflow": "demo",
        "variant": "default",
        "repeat": 0,
        "system": SystemRecord("system"),
    }
    if status == "error":
        defaults["fault"] = Fault("timeout", "no reply in time")
    else:
        defaults["output"] = "right" if passed else "wrong"
        defaults["scores"] = [Score("equals", "equals", float(passed), passed, reason, digest="d")]
    return Trial(case=case, status=status, **(defaults | fields))
