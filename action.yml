name: hguard
description: Turn labelled issues into verified pull requests. docs/hguard.yml is a workflow that uses it.
inputs:
  token:
    description: It must be allowed to write contents, issues, pull requests and commit statuses.
    default: ${{ github.token }}
  issue:
    description: Look only at this issue. Without it, all that are due are served.
  label:
    description: The label of the issues to take.
    default: hguard
  flags:
    description: More flags of hguard serve, as a shell would read them, such as --agent claude --deadline 50m.
runs:
  using: composite
  steps:
    # Ubuntu 24.04 keeps user namespaces from bubblewrap. The runner is thrown away, so that is lifted for all of it.
    - shell: bash
      run: |
        sudo apt-get update -qq && sudo apt-get install -y -qq bubblewrap
        sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0 || true
        pipx install "$GITHUB_ACTION_PATH"
    - shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        ISSUE: ${{ inputs.issue }}
        LABEL: ${{ inputs.label }}
        FLAGS: ${{ inputs.flags }}
      run: |
        mapfile -t flags < <(xargs -r -n1 printf '%s\n' <<< "$FLAGS")
        exec hguard serve --once --label "$LABEL" ${ISSUE:+--issue "$ISSUE"} "${flags[@]}"
