# shellcheck shell=bash disable=SC2034,SC2119
# The URL leads to PgBouncer. SERVER_CONTROL acts on the PostgreSQL behind it.
source "${BASH_SOURCE[0]%/*}/postgres.sh"
debian_packages+=(pgbouncer)

server_create() {
  local behind=$SERVER_PORT
  while ((behind == SERVER_PORT)); do behind=$(free_port); done
  postgres_create "$behind"
  server_start

  install -m 644 /dev/stdin "$SERVER_FOLDER/users" <<<"\"mailroom\" \"$SERVER_PASSWORD\""
  install -m 644 /dev/stdin "$SERVER_FOLDER/pgbouncer.ini" <<END
[databases]
* = host=127.0.0.1 port=$behind
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $SERVER_PORT
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
max_client_conn = 300
server_login_retry = 1
; Successive transactions of a client then really meet different sessions.
server_round_robin = 1
END
  launch pgbouncer "process up" /usr/sbin/pgbouncer pgbouncer.ini
}
