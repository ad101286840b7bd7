"""The exit codes of every command."""

PASS = 0
FAIL = 1
BAD_USAGE = 2  # or bad configuration or input
INCONCLUSIVE = 3

BY_VERDICT = {None: PASS, "pass": PASS, "fail": FAIL, "inconclusive": INCONCLUSIVE}
