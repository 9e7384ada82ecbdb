# shellcheck shell=bash disable=SC2034,SC2119,SC2120,SC2154
debian_packages=(python3 python3-venv)

sqs_sources=${BASH_SOURCE[0]%/*}/sqs
sqs_venv=$server_cache/moto-$(sha256sum <"$sqs_sources/requirements.txt" | cut -c1-12)

server_install() {
  [[ ! -e $sqs_venv/complete ]] || return 0
  echo "Installing moto in $sqs_venv" >&2
  /usr/bin/python3 -m venv --clear "$sqs_venv"
  "$sqs_venv/bin/pip" install --quiet --disable-pip-version-check \
    --requirement "$sqs_sources/requirements.txt" >&2
  touch "$sqs_venv/complete"
}

server_create() {
  # The server's user may have no right to read this tree.
  install --mode=644 "$sqs_sources/serve.py" "$SERVER_FOLDER"
  server_start
}

server_start() {
  launch server "Listening" env AWS_EC2_METADATA_DISABLED=true "$sqs_venv/bin/python" serve.py \
    "$SERVER_PORT" "$@"
}

# Python, with boto3.
server_admin() {
  "$sqs_venv/bin/python" -B "$@"
}

server_url() {
  echo "sqs://127.0.0.1:$SERVER_PORT"
}

# Nothing of the user's own account is left for a client to find.
server_exports() {
  unset "${!AWS_@}"
  export SERVER_IS_SLOW=true
  export AWS_ACCESS_KEY_ID=scratch AWS_SECRET_ACCESS_KEY=$SERVER_PASSWORD
  export AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1
  export AWS_ENDPOINT_URL=http://127.0.0.1:$SERVER_PORT AWS_EC2_METADATA_DISABLED=true
  export AWS_SHARED_CREDENTIALS_FILE=/dev/null AWS_CONFIG_FILE=/dev/null
}
