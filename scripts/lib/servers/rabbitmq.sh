# shellcheck shell=bash disable=SC2034,SC2119,SC2120,SC2154
# An option of `start` is Erlang's, such as -rabbit consumer_timeout 1000. `admin` is rabbitmqctl.
debian_packages=(rabbitmq-server)
conda_packages=(rabbitmq-server)

# rabbitmq_configure NAME HOME MAPPER_PORT PEER_PORT [ERLANG_TERM]
# The user mailroom has every right on the virtual host /. Nodes of one home share a cookie.
rabbitmq_configure() {
  # Erlang's own format, which loads a second sooner than rabbitmq.conf.
  install -m 644 /dev/stdin "$SERVER_FOLDER/rabbitmq.config" <<END
[{rabbit, [{tcp_listeners, [{"127.0.0.1", $SERVER_PORT}]},
           ${5:+$5, }{default_user, <<"mailroom">>},
           {default_pass, <<"$SERVER_PASSWORD">>}]}].
END
  # Nothing of the machine's own RabbitMQ is read. Idle schedulers sleep, and are bound to no core.
  install -m 644 /dev/stdin "$SERVER_FOLDER/environment" <<END
HOME=$2
LC_ALL=C.UTF-8
PATH=${SERVER_BIN:-/usr/lib/rabbitmq/bin}:/usr/bin:/bin
ERL_EPMD_PORT=$3
ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none
ERL_CRASH_DUMP_SECONDS=0
RABBITMQ_SERVER_ERL_ARGS=+zdbbl 128000
RABBITMQ_NODENAME=$1@localhost
RABBITMQ_DIST_PORT=$4
RABBITMQ_CONF_ENV_FILE=$SERVER_FOLDER/none
RABBITMQ_CONFIG_FILE=$SERVER_FOLDER/rabbitmq.config
RABBITMQ_ADVANCED_CONFIG_FILE=$SERVER_FOLDER/none.config
RABBITMQ_ENABLED_PLUGINS_FILE=$SERVER_FOLDER/plugins
RABBITMQ_MNESIA_BASE=$SERVER_FOLDER/data
RABBITMQ_LOG_BASE=$SERVER_FOLDER
RABBITMQ_LOGS=-
END
}

# A node would otherwise start one that listens everywhere, and outlives it.
rabbitmq_start_mapper() {
  launch epmd "entering the main select() loop" \
    "${SERVER_BIN:-/usr/bin}/epmd" -d -d -address 127.0.0.1 -port "$1"
}

server_create() {
  local mapper peers
  read -r mapper peers < <(free_ports 2)
  rabbitmq_configure rabbit "$SERVER_FOLDER" "$mapper" "$peers"
  rabbitmq_start_mapper "$mapper"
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
  echo "amqp://mailroom:$SERVER_PASSWORD@$(server_hosts)"
}
