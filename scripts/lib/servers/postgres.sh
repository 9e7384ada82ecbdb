# shellcheck shell=bash disable=SC2034,SC2119,SC2120
debian_packages=(postgresql)
conda_packages=(postgresql)
stop_signal=INT     # TERM would wait for the clients to leave.
discard_signal=QUIT # KILL would leave shared memory behind.

postgres_program() {
  if [[ -n $SERVER_BIN ]]; then
    echo "$SERVER_BIN/$1"
  else
    printf '%s\n' /usr/lib/postgresql/*/bin/"$1" | sort -V | tail -n 1
  fi
}

# postgres_create PORT   The user mailroom owns the database mailroom, and is no superuser.
postgres_create() {
  install -m 644 /dev/stdin "$SERVER_FOLDER/password" <<<"$SERVER_PASSWORD"
  prepare "$(postgres_program initdb)" --pgdata=data --username=admin --pwfile=password \
    --auth=scram-sha-256 --encoding=UTF8 --locale=C.UTF-8 --no-sync
  cat >>"$SERVER_FOLDER/data/postgresql.conf" <<END
listen_addresses = '127.0.0.1'
port = $1
unix_socket_directories = '$SERVER_FOLDER'
max_connections = 300
END
  prepare "$(postgres_program postgres)" --single -D data -c exit_on_error=on postgres <<END
CREATE USER mailroom CREATEDB PASSWORD '$SERVER_PASSWORD'
CREATE DATABASE mailroom OWNER mailroom
END
}

server_create() {
  postgres_create "$SERVER_PORT"
  server_start
}

server_start() {
  launch server "ready to accept connections" "$(postgres_program postgres)" -D data "$@"
}

server_admin() {
  local port
  port=$(sed -n 's/^port = //p' "$SERVER_FOLDER/data/postgresql.conf")
  PGPASSWORD=$SERVER_PASSWORD "$(postgres_program psql)" --no-psqlrc --quiet --no-align \
    --tuples-only --set=ON_ERROR_STOP=1 --host="$SERVER_FOLDER" --port="$port" --username=admin \
    --dbname=mailroom "$@"
}

server_url() {
  echo "postgres://mailroom:$SERVER_PASSWORD@127.0.0.1:$SERVER_PORT/mailroom"
}
