# Save as .github/workflows/hguard.yml. docs/issues.md explains it.
name: hguard
on:
  issues: { types: [labeled] }
  issue_comment: { types: [created] }
  schedule: [{ cron: "17,47 * * * *" }] # for reviews, failed CI, and jobs that were cut off
  workflow_dispatch:
permissions: { contents: write, issues: write, pull-requests: write, statuses: write, checks: read, actions: read }
jobs:
  hguard:
    # This only saves runs. hguard itself asks who may steer.
    if: >-
      !github.event.issue || github.event.label.name == 'hguard' || startsWith(github.event.comment.body, '/hguard')
    concurrency: hguard-${{ github.event.issue.number }}
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
        with: { fetch-depth: 0, persist-credentials: false }
      - run: npm install -g @anthropic-ai/claude-code # your agent
      - run: npm ci # your project's own dependencies
      - uses: YOUR-ACCOUNT/hguard@main # your copy of this repository
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          token: ${{ secrets.HGUARD_TOKEN || github.token }}
          issue: ${{ !github.event.issue.pull_request && github.event.issue.number || '' }}
          flags: --agent claude --deadline 50m
