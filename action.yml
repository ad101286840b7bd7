name: evalgate
description: Fail a pull request that makes an LLM workflow worse.

inputs:
  workflow:
    description: The workflow's name or path.
    required: true
  task:
    description: "`gate` runs `evalgate test diff`. `update` updates the snapshot, and commits it to this branch."
    default: gate
  against:
    description: The git revision whose snapshot and rules judge the change. Empty takes the working tree's.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  root:
    description: The evalgate project's folder.
    default: .
  options:
    description: More options for the command, separated by spaces.
    default: ""
  cache:
    description: Whether to keep recorded replies in the cache, which any job of the repository can read.
    default: "true"
  comment:
    description: Whether to keep one comment on the pull request, with the latest verdict.
    default: "true"
  token:
    description: Writes the comment, and opens the pull request that holds an update.
    default: ${{ github.token }}
  extras:
    description: evalgate's optional dependencies, separated by commas, such as `bedrock,embeddings`.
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
    # evalgate gets a Python and an environment of its own, and leaves the job's as they are.
    - id: python
      uses: actions/setup-python@v7
      with: {python-version: "3.13", update-environment: false}
    # -I keeps the repository's own files, such as a typer.py, from replacing installed packages.
    - id: install
      shell: bash
      env:
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
        TASK: ${{ inputs.task }}
      run: |
        if [ "$TASK" != gate ] && [ "$TASK" != update ]; then
          echo "task is gate or update." >&2
          exit 2
        fi
        own="$RUNNER_TEMP/evalgate-environment/bin/python"
        [ -x "$own" ] || "${BASE_PYTHON:-python}" -I -m venv "$RUNNER_TEMP/evalgate-environment"
        "$own" -I -m pip install --quiet --constraint "$GITHUB_ACTION_PATH/requirements.lock" \
          "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        printf 'own=%s\njob=%s\n' "$own" "$(command -v python || command -v python3)" >>"$GITHUB_OUTPUT"
    # A gate wants the replies of the snapshot that it has. An update goes on from the newest.
    - if: inputs.cache == 'true'
      uses: actions/cache/restore@v6
      with:
        path: ${{ inputs.root }}/.evalgate/replies
        key: evalgate:${{ inputs.root }}:${{ inputs.workflow }}:${{ inputs.task == 'gate' && hashFiles(format('{0}/snapshots/*.jsonl', inputs.root)) || 'newest' }}
        restore-keys: "evalgate:${{ inputs.root }}:${{ inputs.workflow }}:"
    - id: gate
      if: inputs.task == 'gate'
      shell: bash
      env:
        OWN_PYTHON: ${{ steps.install.outputs.own }}
        EVALGATE_DEFAULT_PYTHON: ${{ steps.install.outputs.job }}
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
        "${OWN_PYTHON:-python}" -I -m evalgate test diff "${options[@]}" -- "$WORKFLOW" || code=$?
        says_pass='import json, sys; sys.exit(json.load(open(sys.argv[1], "rb")).get("verdict") != "pass")'
        if [ "$code" = 0 ] && ! "${OWN_PYTHON:-python}" -I -c "$says_pass" "$reports/report.json" 2>/dev/null; then
          echo "evalgate ended without a report that says pass, so there is no verdict." >&2
          code=3
        fi
        verdicts=(pass fail "" inconclusive)
        printf 'verdict=%s\nreports=%s\n' "${verdicts[$code]:-}" "$reports" >>"$GITHUB_OUTPUT"
        exit "$code"
    - id: comment
      if: ${{ !cancelled() && inputs.task == 'gate' && inputs.comment == 'true' && github.event.pull_request.number && steps.install.outputs.own }}
      continue-on-error: true
      shell: bash
      env:
        OWN_PYTHON: ${{ steps.install.outputs.own }}
        EVALGATE_CI_TOKEN: ${{ inputs.token }}
        EVALGATE_ROOT: ${{ inputs.root }}
        WORKFLOW: ${{ inputs.workflow }}
        OPTIONS: ${{ inputs.options }}
        PULL: ${{ github.event.pull_request.number }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        REPORTS: ${{ steps.gate.outputs.reports }}
        VERDICT: ${{ steps.gate.outputs.verdict }}
      run: |
        given=(--pull "$PULL" --report "$REPORTS/report.md" --commit "$PULL_HEAD" --name="$OPTIONS")
        [ "$VERDICT" != pass ] || given+=(--passed)
        "$OWN_PYTHON" -I -m evalgate.ci comment "${given[@]}" -- "$WORKFLOW"
    - id: update
      if: inputs.task == 'update'
      shell: bash
      env:
        OWN_PYTHON: ${{ steps.install.outputs.own }}
        EVALGATE_DEFAULT_PYTHON: ${{ steps.install.outputs.job }}
        EVALGATE_CI_TOKEN: ${{ inputs.token }}
        EVALGATE_ROOT: ${{ inputs.root }}
        WORKFLOW: ${{ inputs.workflow }}
        OPTIONS: ${{ inputs.options }}
      run: |
        read -r -d '' -a options <<<"$OPTIONS" || true
        "$OWN_PYTHON" -I -m evalgate.ci update "$WORKFLOW" "${options[@]}"
    # Also after a push that failed, as the replies are paid for.
    - if: ${{ !cancelled() && inputs.task == 'update' && inputs.cache == 'true' }}
      uses: actions/cache/save@v6
      with:
        path: ${{ inputs.root }}/.evalgate/replies
        key: evalgate:${{ inputs.root }}:${{ inputs.workflow }}:${{ hashFiles(format('{0}/snapshots/*.jsonl', inputs.root)) }}:${{ github.run_id }}-${{ github.run_attempt }}
