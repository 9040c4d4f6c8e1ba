# Adding the label to an issue runs Machinist on it, in the Docker sandbox.
name: Machinist

on:
  issues:
    types: [labeled]

jobs:
  machinist:
    if: @CONDITION@
    runs-on: ubuntu-latest
    timeout-minutes: 350
    # On the job, so that another label's event cannot displace a run that is waiting.
    concurrency:
      group: machinist-${{ github.event.issue.number }}
      cancel-in-progress: false
    permissions:
      contents: write # push the branch
      issues: write # labels and the state comment
      pull-requests: write
      checks: read
      statuses: read
      actions: read # the earlier event log, and the logs of failing jobs
    steps:
@SOURCE@
        with:
          label: @LABEL@
          executor: @EXECUTOR@
          # Actions' own token starts none of your checks. A personal token or an App's does.
          token: ${{ secrets.MACHINIST_TOKEN || github.token }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CLAUDE_CODE_OAUTH_TOKEN: ${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
