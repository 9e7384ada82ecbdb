# shellcheck shell=bash disable=SC2034,SC2119,SC2120
debian_packages=(redis-server)
conda_packages=(valkey-server)

redis_program() {
  if [[ -n $SERVER_BIN ]]; then echo "$SERVER_BIN/valkey-$1"; else echo "/usr/bin/redis-$1"; fi
}

server_create() {
  cat >"$SERVER_FOLDER/redis.conf" <<END
bind 127.0.0.1
port $SERVER_PORT
requirepass $SERVER_PASSWORD
appendonly yes
END
  chown --reference="$SERVER_FOLDER" "$SERVER_FOLDER/redis.conf"
  server_start
}

server_start() {
  launch server "Ready to accept connections" "$(redis_program server)" redis.conf "$@"
}

server_admin() {
  REDISCLI_AUTH=$SERVER_PASSWORD /usr/bin/redis-cli -e -h 127.0.0.1 -p "$SERVER_PORT" "$@"
}

server_url() {
  echo "redis://:$SERVER_PASSWORD@127.0.0.1:$SERVER_PORT"
}
