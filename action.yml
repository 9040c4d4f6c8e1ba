name: Machinist
description: Turns the issue that was just labelled into a reviewed, tested pull request.

inputs:
  token:
    description: >-
      Actions' own token, a personal token, or an App's installation token. Pull requests that are
      opened with Actions' own start none of the repository's checks by themselves.
    default: ${{ github.token }}
  app-id:
    description: In place of `token`, a GitHub App whose tokens are renewed for as long as the run lasts.
    default: ""
  private-key:
    description: That App's private key.
    default: ""
  seal-key:
    description: >-
      The Ed25519 private key, in PEM form, that seals the event log. Without it, each job makes a
      key of its own, which only the state comment vouches for.
    default: ""
  label:
    description: The label that approves an issue.
    default: machinist:requested
  executor:
    description: claude, codex, or a name under [executors] in `config`.
    default: claude
  config:
    description: More configuration, as the TOML of config.toml. It wins over the other inputs.
    default: ""

outputs:
  outcome:
    description: ready-for-review, needs-human, blocked, failed or ignored.
    value: ${{ steps.run.outputs.outcome }}
  pull-request:
    description: The pull request's URL, if there is one.
    value: ${{ steps.run.outputs.pull-request }}
  head-sha:
    description: The commit that was pushed last, if any was.
    value: ${{ steps.run.outputs.head-sha }}
  status:
    description: The status object, as JSON. It quotes the issue and the agents, so keep it out of `run:`.
    value: ${{ steps.run.outputs.status }}

# No `run:` holds an expression: every value reaches the shell as a variable.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.15"

    - uses: actions/setup-node@v7
      with:
        node-version: "26"
        package-manager-cache: false

    - name: Install Machinist
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: '"$PYTHON" "$GITHUB_ACTION_PATH/scripts/provide.py" programs'

    - name: Configure it, and install the agent
      shell: bash
      env:
        MACHINIST_HOME: ${{ runner.temp }}/machinist
        APP_ID: ${{ inputs.app-id }}
        PRIVATE_KEY: ${{ inputs.private-key }}
        EXECUTOR: ${{ inputs.executor }}
        CONFIG: ${{ inputs.config }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action-home"

    - id: run
      name: Work on the issue
      shell: bash
      env:
        MACHINIST_HOME: ${{ runner.temp }}/machinist
        MACHINIST_LABEL: ${{ inputs.label }}
        MACHINIST_SEAL_KEY: ${{ inputs.seal-key }}
        GITHUB_TOKEN: ${{ inputs.token }}
      # With exec, the signal that cancels the job reaches Machinist. One stream keeps its lines in order.
      run: |
        export PATH="$MACHINIST_HOME/npm/bin:$PATH"
        exec "$GITHUB_ACTION_PATH/.venv/bin/machinist" action 2>&1

    - name: Keep the event log
      if: always() && github.event.issue.number
      uses: actions/upload-artifact@v7
      with:
        name: machinist-issue-${{ github.event.issue.number }}
        path: ${{ runner.temp }}/machinist/artifact
        if-no-files-found: ignore
        overwrite: true
