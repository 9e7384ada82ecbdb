# shellcheck shell=bash
# What prepare and lint start with. Each need_ function installs what Debian has, or says what is
# missing.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib/common.sh"
# shellcheck source=scripts/lib/packages.sh
source "$root/scripts/lib/packages.sh"

cd "$root" || exit
outputs=$root/build/bench

# From 1.21 on, Go fetches the version that go.mod asks for. Debian 12 has only 1.19.
need_go() {
  local version
  version=$(go env GOVERSION 2>/dev/null) || true
  [[ $version =~ go1\.([0-9]+) && ${BASH_REMATCH[1]} -ge 21 ]] ||
    fail "the Go peers need Go 1.21 or later on PATH (found: ${version:-none}); see go.dev/dl"
}

need_node() {
  command -v npm >/dev/null || need_packages nodejs npm
  [[ $(node -p 'parseInt(process.versions.node)') -ge 18 ]] ||
    fail "the Node.js peers need Node.js 18 or later on PATH (found: $(node -v)); see nodejs.org"
}

# need_venv FOLDER REQUIREMENTS...   Makes a Python environment, unless it has just those already.
need_venv() {
  local venv=$1
  shift
  ! cmp -s <(cat "$@") "$venv/installed.txt" || return 0
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "${@/#/--requirement=}"
  cat "$@" >"$venv/installed.txt"
}

# Copies the Node.js peers to $outputs/node and installs their packages there, running no scripts.
stage_node_peers() {
  local staged=$outputs/node
  if ! cmp -s benchmarks/peers/node/package.json "$staged/installed.json"; then
    rm -rf "$staged"
    mkdir -p "$staged"
    cp benchmarks/peers/node/package.json "$staged"
    npm install --prefix "$staged" --ignore-scripts --no-audit --no-fund --loglevel=error
    cp "$staged/package.json" "$staged/installed.json"
  fi
  rm -f "$staged"/*.ts
  cp benchmarks/peers/node/{*.ts,tsconfig.json,eslint.config.js} "$staged"
}
