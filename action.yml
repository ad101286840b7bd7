name: evalgate
description: Fail a pull request that makes an LLM workflow worse.

inputs:
  workflow:
    description: The workflow's name or path.
    required: true
  against:
    description: The git revision whose snapshot and rules judge the change. Empty takes the working tree's.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  root:
    description: The evalgate project's folder.
    default: .
  options:
    description: More options for `evalgate test diff`, separated by spaces.
    default: ""

outputs:
  verdict:
    description: pass, fail or inconclusive; empty if the command was refused.
    value: ${{ steps.gate.outputs.verdict }}
  reports:
    description: The folder that holds report.html, report.md, report.json and report.xml.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    # Into the job's own Python, as Python steps import the project's dependencies.
    # -P keeps the repository's own files, such as a typer.py, from replacing installed packages.
    - shell: bash
      run: python -P -m pip install --quiet "$GITHUB_ACTION_PATH"
    - id: gate
      shell: bash
      env:
        WORKFLOW: ${{ inputs.workflow }}
        AGAINST: ${{ inputs.against }}
        EVALGATE_ROOT: ${{ inputs.root }}
        OPTIONS: ${{ inputs.options }}
        PULL_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/evalgate-XXXXXX")
        read -r -d '' -a options <<<"$OPTIONS" || true
        # GitHub merges the pull request into today's base, which can be newer than base.sha.
        if [ -n "$AGAINST" ] && [ "$AGAINST" = "${PULL_BASE:-}" ]; then
          parents=$(git -C "${EVALGATE_ROOT:-.}" cat-file commit HEAD | sed -n '1,/^$/s/^parent //p')
          read -r -d '' base merged _ <<<"$parents" || true
          if [ -n "$merged" ] && [ "$merged" = "${PULL_HEAD:-}" ]; then AGAINST=$base; fi
        fi
        [ -z "$AGAINST" ] || options+=(--against "$AGAINST")
        for kind in html md json xml; do options+=(--report "$reports/report.$kind"); done
        code=0
        python -P -m evalgate test diff "${options[@]}" -- "$WORKFLOW" || code=$?
        says_pass='import json, sys; sys.exit(json.load(open(sys.argv[1], "rb")).get("verdict") != "pass")'
        if [ "$code" = 0 ] && ! python -I -c "$says_pass" "$reports/report.json" 2>/dev/null; then
          echo "evalgate ended without a report that says pass, so there is no verdict." >&2
          code=3
        fi
        verdicts=(pass fail "" inconclusive)
        printf 'verdict=%s\nreports=%s\n' "${verdicts[$code]:-}" "$reports" >>"$GITHUB_OUTPUT"
        exit "$code"
