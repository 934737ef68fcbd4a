#!/usr/bin/env bash
# The first step of action.yml: installs AutoDev in $RUNNER_TEMP, and readies the sandbox on a hosted runner.
set -euo pipefail
uv_version=0.14.0

if [ "$(uname -s)" != Linux ]; then
  echo "::error::AutoDev needs a Linux runner, such as ubuntu-latest."
  exit 2
fi

# Out of the checkout, whose files could stand in for pip or configure uv.
mkdir -p "$RUNNER_TEMP/autodev"
cd "$RUNNER_TEMP/autodev"

# Ubuntu has no bubblewrap, and keeps it from making namespaces. A machine that somebody keeps is left as it is.
ready_sandbox() {
  [ "${RUNNER_ENVIRONMENT:-}" = github-hosted ] && [ "$INPUT_JOB" != deliver ] || return 0
  ! bwrap --unshare-all --ro-bind / / true || return 0
  sudo -n sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0 || true
  local install=(sudo -n apt-get install -qq --no-install-recommends bubblewrap)
  command -v bwrap || "${install[@]}" || { sudo -n apt-get update -qq && "${install[@]}"; } || true
}
ready_sandbox >sandbox.log 2>&1 &

if [ "$(cat installed 2>/dev/null)" != "extras: $INPUT_EXTRAS" ]; then
  if ! uv=$(command -v uv); then
    python3 -I -m pip install --quiet --disable-pip-version-check --upgrade --target tools "uv==$uv_version"
    uv=$PWD/tools/bin/uv
  fi
  # A copy, since a build writes beside its source.
  mkdir -p source
  cp -R "$GITHUB_ACTION_PATH"/{app,agents,handlers,pyproject.toml,README.md,LICENSE} source
  export UV_NO_CONFIG=1 UV_CACHE_DIR=${UV_CACHE_DIR:-$PWD/downloads}
  rm -rf venv
  "$uv" venv --quiet --python '>=3.11' venv
  "$uv" pip install --quiet --python venv --constraint "$GITHUB_ACTION_PATH/requirements.txt" \
    "autodev-bot${INPUT_EXTRAS:+[$INPUT_EXTRAS]} @ ./source"
  echo "extras: $INPUT_EXTRAS" >installed
fi
wait
