# shellcheck shell=bash disable=SC2034
# Three RabbitMQ nodes, rabbit1@localhost to rabbit3@localhost.
load_server rabbitmq
server_nodes=3

server_create() {
  local ports node first=""
  read -ra ports < <(free_ports 4)
  rabbitmq_start_mapper "${ports[0]}"
  for node in 1 2 3; do
    on_node "$node" rabbitmq_configure "rabbit$node" "$SERVER_FOLDER" "${ports[0]}" \
      "${ports[node]}" "$first"
    on_node "$node" server_start
    first="{cluster_nodes, {[rabbit1@localhost], disc}}"
  done
}
