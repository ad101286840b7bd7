# Copy to .github/workflows/evalgate.yml. It expects evalgate in vendor/evalgate, as a git submodule.
name: evalgate
on:
  pull_request:
  push:
    branches: [main]
    paths-ignore: ["snapshots/**"]

permissions:
  contents: read

jobs:
  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with: {fetch-depth: 0, submodules: true}
      - uses: actions/setup-python@v7
        with: {python-version: "3.13"}
      - id: gate
        uses: ./vendor/evalgate
        with: {workflow: triage, options: --max-budget-usd 5}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: always() && steps.gate.outputs.reports
        uses: actions/upload-artifact@v7
        with: {name: evalgate, path: "${{ steps.gate.outputs.reports }}"}

  snapshot:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: evalgate-snapshot
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
        with: {submodules: true}
      - uses: actions/setup-python@v7
        with: {python-version: "3.13"}
      - run: python -m pip install ./vendor/evalgate
      # With no --accept, a worse snapshot is refused and this job fails.
      - run: evalgate test snapshot triage
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - run: |
          git add snapshots
          git -c user.name=evalgate -c user.email=evalgate@example.invalid commit -m "Refresh the snapshot"
          git push
