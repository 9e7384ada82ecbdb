# shellcheck shell=bash disable=SC2034
debian_packages=(mariadb-server)
conda_packages=(mysql-server)

# The user mailroom has every right on the databases whose names start with mailroom.
server_create() {
  install -m 644 /dev/stdin "$SERVER_FOLDER/accounts.sql" <<END
CREATE DATABASE mailroom;
CREATE USER admin@'%' IDENTIFIED BY '$SERVER_PASSWORD';
GRANT ALL ON *.* TO admin@'%' WITH GRANT OPTION;
CREATE USER mailroom@'%' IDENTIFIED BY '$SERVER_PASSWORD';
GRANT ALL ON \`mailroom%\`.* TO mailroom@'%';
END
  local options=(--no-defaults --datadir="$SERVER_FOLDER/data" --tmpdir="$SERVER_FOLDER")
  if [[ -n $SERVER_BIN ]]; then
    prepare "$SERVER_BIN/mysqld" "${options[@]}" --initialize
  else
    prepare /usr/bin/mariadb-install-db "${options[@]}" --skip-test-db --skip-name-resolve \
      --auth-root-socket-user=root
  fi
  server_start --init-file="$SERVER_FOLDER/accounts.sql"
}

server_start() {
  local server=(/usr/sbin/mariadbd --no-defaults)
  [[ -z $SERVER_BIN ]] || server=("$SERVER_BIN/mysqld" --no-defaults --mysqlx=OFF
    --log-bin-trust-function-creators) # Or only a superuser may make a trigger.
  launch server "ready for connections" "${server[@]}" --datadir="$SERVER_FOLDER/data" \
    --tmpdir="$SERVER_FOLDER" --socket="$SERVER_FOLDER/socket" --bind-address=127.0.0.1 \
    --port="$SERVER_PORT" --skip-name-resolve --max-connections=300 --max-allowed-packet=64M "$@"
}

server_admin() {
  MYSQL_PWD=$SERVER_PASSWORD /usr/bin/mariadb --no-defaults --batch --skip-column-names \
    --unbuffered --socket="$SERVER_FOLDER/socket" --user=admin --database=mailroom "$@"
}

server_url() {
  echo "mysql://mailroom:$SERVER_PASSWORD@127.0.0.1:$SERVER_PORT/mailroom"
}
