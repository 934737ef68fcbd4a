name: AutoDev
description: Show what a pull request's tests prove, or take a labelled issue to a pull request.
branding:
  icon: check-circle
  color: green

inputs:
  job:
    description: "`verify` a pull request; or `solve` a labelled issue, and in a second job `deliver` the result."
    default: verify
  fail-on:
    description: The verdicts that fail the job, or `never`. The others are `unproven` and `tested`.
    default: not_run, tests_fail, behaviour_changed, weakened
  test-command:
    description: The command that runs the tests. By default it is found.
    default: ""
  setup:
    description: With `false`, `test-command` runs with the toolchains on PATH, and nothing is installed for it.
    default: "true"
  sandbox:
    description: With `required`, a hosted runner does not go on without the sandbox either.
    default: auto
  extras:
    description: Extras of AutoDev to install, such as `openai`.
    default: ""
  result:
    description: The folder that `solve` writes and `deliver` reads.
    default: ${{ runner.temp }}/autodev-result
  token:
    description: For GitHub. Only `deliver` needs one that can write.
    default: ${{ github.token }}

outputs:
  verdict:
    description: One of `proven`, `tested`, `unproven`, `weakened`, `behaviour_changed`, `tests_fail` and `not_run`.
    value: ${{ steps.work.outputs.verdict }}
  proven:
    description: "`true` or `false`."
    value: ${{ steps.work.outputs.proven }}
  evidence:
    description: The path of a file with the JSON of `autodev verify`.
    value: ${{ steps.work.outputs.evidence }}
  result:
    description: The folder that `solve` wrote. Empty if the event asked for nothing.
    value: ${{ steps.work.outputs.result }}
  pull-request:
    description: The number of the pull request that `deliver` opened.
    value: ${{ steps.github.outputs.pull-request }}

# The step that holds the token runs none of the repository's code, and has ended before any runs.
runs:
  using: composite
  steps:
    - name: Install AutoDev
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/deploy/install-action.sh"
      env:
        INPUT_JOB: ${{ inputs.job }}
        INPUT_EXTRAS: ${{ inputs.extras }}
    - name: Talk to GitHub
      id: github
      shell: bash
      run: '"$RUNNER_TEMP/autodev/venv/bin/python" -I -X utf8 -m autodev.handlers.cli.action github'
      env:
        INPUT_JOB: ${{ inputs.job }}
        INPUT_RESULT: ${{ inputs.result }}
        INPUT_TOKEN: ${{ inputs.token }}
    - name: Work on the code
      id: work
      shell: bash
      run: '"$RUNNER_TEMP/autodev/venv/bin/python" -I -X utf8 -m autodev.handlers.cli.action work'
      env:
        INPUT_JOB: ${{ inputs.job }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_TEST_COMMAND: ${{ inputs.test-command }}
        INPUT_SETUP: ${{ inputs.setup }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_RESULT: ${{ inputs.result }}
