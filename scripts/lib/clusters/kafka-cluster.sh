# shellcheck shell=bash disable=SC2034
# Three Kafka nodes, each a broker and a controller. Replication is left at Kafka's defaults.
load_server kafka
server_nodes=3

server_create() {
  local ports node starts=()
  read -ra ports < <(free_ports 6)
  # Side by side, since none is ready before there is a majority.
  for node in 1 2 3; do
    on_node "$node" kafka_create_node "$node" "${ports[@]:0:3}" "${ports[node + 2]}" &
    starts+=($!)
  done
  for node in "${starts[@]}"; do wait "$node"; done
}
