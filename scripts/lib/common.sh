# shellcheck shell=bash
# What every script starts with.
set -euo pipefail
shopt -s inherit_errexit

# shellcheck disable=SC2034
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

fail() {
  echo "error: $*" >&2
  exit 1
}

# Prints the comment that opens the running script.
usage() {
  sed -n '1d; /^#/!q; /^# shellcheck/q; s/^# \?//p' "$0"
}

bad_usage() {
  echo "error: $*; see $0 --help" >&2
  exit 2
}
