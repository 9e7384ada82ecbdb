# shellcheck shell=bash disable=SC2034,SC2119,SC2120,SC2154
# An option of `start` is Erlang's, such as -rabbit consumer_timeout 1000. `admin` is rabbitmqctl.
debian_packages=(rabbitmq-server)
conda_packages=(rabbitmq-server)

# The user mailroom has every right on the virtual host /.
server_create() {
  local mapper=$SERVER_PORT peers=$SERVER_PORT
  while ((mapper == SERVER_PORT)); do mapper=$(free_port); done
  while ((peers == SERVER_PORT || peers == mapper)); do peers=$(free_port); done

  # Erlang's own format, which loads a second sooner than rabbitmq.conf.
  install -m 644 /dev/stdin "$SERVER_FOLDER/rabbitmq.config" <<END
[{rabbit, [{tcp_listeners, [{"127.0.0.1", $SERVER_PORT}]},
           {default_user, <<"mailroom">>},
           {default_pass, <<"$SERVER_PASSWORD">>}]}].
END
  # Nothing of the machine's own RabbitMQ is read. Idle schedulers sleep, and are bound to no core.
  install -m 644 /dev/stdin "$SERVER_FOLDER/environment" <<END
HOME=$SERVER_FOLDER
LC_ALL=C.UTF-8
PATH=${SERVER_BIN:-/usr/lib/rabbitmq/bin}:/usr/bin:/bin
ERL_EPMD_PORT=$mapper
ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none
ERL_CRASH_DUMP_SECONDS=0
RABBITMQ_SERVER_ERL_ARGS=+zdbbl 128000
RABBITMQ_NODENAME=rabbit@localhost
RABBITMQ_DIST_PORT=$peers
RABBITMQ_CONF_ENV_FILE=$SERVER_FOLDER/none
RABBITMQ_CONFIG_FILE=$SERVER_FOLDER/rabbitmq.config
RABBITMQ_ADVANCED_CONFIG_FILE=$SERVER_FOLDER/none.config
RABBITMQ_ENABLED_PLUGINS_FILE=$SERVER_FOLDER/plugins
RABBITMQ_MNESIA_BASE=$SERVER_FOLDER/data
RABBITMQ_LOG_BASE=$SERVER_FOLDER
RABBITMQ_LOGS=-
END
  # The node would otherwise start a port mapper that listens everywhere, and outlives it.
  launch epmd "entering the main select() loop" \
    "${SERVER_BIN:-/usr/bin}/epmd" -d -d -address 127.0.0.1 -port "$mapper"
  server_start
}

server_start() {
  local environment
  mapfile -t environment <"$SERVER_FOLDER/environment"
  # With this variable the script becomes the node, so that signals reach it.
  launch server "Server startup complete" \
    env -i "${environment[@]}" RUNNING_UNDER_SYSTEMD=true rabbitmq-server "$@"
}

server_admin() {
  local environment
  mapfile -t environment <"$SERVER_FOLDER/environment"
  "${unprivileged[@]}" env -i --chdir="$SERVER_FOLDER" "${environment[@]}" rabbitmqctl --silent "$@"
}

server_url() {
  echo "amqp://mailroom:$SERVER_PASSWORD@127.0.0.1:$SERVER_PORT"
}
