# Belongs in .github/workflows/. Make `gate` a required check.
# Each `uses: ./vendor/evalgate` must lead to evalgate: a git submodule there, or OWNER/REPO@COMMIT.
name: evalgate
on:
  pull_request:
  merge_group:
  push:
    branches: ["main"]
    paths-ignore: ["snapshots/*.jsonl"]
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  gate:
    if: github.event_name == 'pull_request' || github.event_name == 'merge_group'
    runs-on: ubuntu-latest
    concurrency: {group: "${{ github.workflow_ref }}-gate", cancel-in-progress: true}
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@v7
        with: {fetch-depth: 0, submodules: true, persist-credentials: false}
      - uses: actions/setup-python@v7
        with: {python-version: "3.13"}
      # Install your project's dependencies here, if it has Python code of its own.
      - id: gate
        uses: ./vendor/evalgate
        with:
          workflow: "triage"
          root: "."
          options: --max-budget-usd 5
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: always() && steps.gate.outputs.reports
        uses: actions/upload-artifact@v7
        with: {name: evalgate, path: "${{ steps.gate.outputs.reports }}"}

  # Brings the snapshot up to date. If the branch is protected, it opens a pull request.
  update:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: ${{ github.workflow_ref }}-update
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.ref_name }}
          fetch-depth: 0
          submodules: true
          token: ${{ secrets.EVALGATE_TOKEN || github.token }}
      - uses: actions/setup-python@v7
        with: {python-version: "3.13"}
      # Install your project's dependencies here, if it has Python code of its own.
      - uses: ./vendor/evalgate
        with:
          task: update
          workflow: "triage"
          root: "."
          options: --max-budget-usd 5
          token: ${{ secrets.EVALGATE_TOKEN || github.token }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}

  # Fresh calls, which see a provider's drift.
  nightly:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with: {fetch-depth: 0, submodules: true, persist-credentials: false}
      - uses: actions/setup-python@v7
        with: {python-version: "3.13"}
      # Install your project's dependencies here, if it has Python code of its own.
      - id: nightly
        uses: ./vendor/evalgate
        with:
          workflow: "triage"
          root: "."
          options: --max-budget-usd 5
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: always() && steps.nightly.outputs.reports
        uses: actions/upload-artifact@v7
        with: {name: evalgate, path: "${{ steps.nightly.outputs.reports }}"}
