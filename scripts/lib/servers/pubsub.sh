# shellcheck shell=bash disable=SC2034,SC2119,SC2120,SC2154
debian_packages=(ca-certificates)
command -v go >/dev/null || debian_packages+=(golang-go)

pubsub_sources=${BASH_SOURCE[0]%/*}/pubsub
pubsub_program=$server_cache/pstest-$(cat "$pubsub_sources"/* | sha256sum | cut -c1-12)

server_install() {
  [[ ! -x $pubsub_program ]] || return 0
  echo "Building $pubsub_program" >&2
  mkdir -p "$server_cache"
  CGO_ENABLED=0 env --chdir="$pubsub_sources" go build -buildvcs=false -o "$pubsub_program.$$" . >&2
  mv "$pubsub_program.$$" "$pubsub_program"
}

server_create() {
  server_start
}

server_start() {
  launch server "Listening" "$pubsub_program" serve "$SERVER_PORT" "$@"
}

# Google's Go client: see client.go.
server_admin() {
  PUBSUB_EMULATOR_HOST=127.0.0.1:$SERVER_PORT "$pubsub_program" "$@"
}

server_url() {
  echo "pubsub://scratch"
}

# Nothing of the user's own account is left for a client to find.
server_exports() {
  unset GOOGLE_APPLICATION_CREDENTIALS
  export SERVER_IS_SLOW=true
  export PUBSUB_EMULATOR_HOST=127.0.0.1:$SERVER_PORT GCE_METADATA_HOST=127.0.0.1:$SERVER_PORT
  export CLOUDSDK_CONFIG=$SERVER_FOLDER
}
