# shellcheck shell=bash disable=SC2034,SC2119,SC2120,SC2030,SC2031
# One Apache Kafka node in KRaft mode, with no authentication.
#
#   start [--override NAME=VALUE]...   a listener added this way knows the SCRAM user below
#   admin CLASS [OPTION...]            such as: admin org.apache.kafka.tools.TopicCommand --list
#
# The JVM is set to start cheaply. A benchmark wants the full compiler and a larger heap:
#   KAFKA_JVM_OPTIONS="-Xms1g -Xmx1g -XX:+UseParallelGC"
debian_packages=(default-jre-headless maven)

kafka_version=3.9.1
[[ ${SERVER_NEWEST-} != true ]] || kafka_version=4.1.1
kafka_home=${server_cache:?}/kafka-$kafka_version
kafka_pom=${BASH_SOURCE[0]%.sh}.pom.xml
kafka_scram_user="name=scram,password=scram-secret"

read -ra kafka_jvm <<<"${KAFKA_JVM_OPTIONS:--Xms64m -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1}"
kafka_java=(java "${kafka_jvm[@]}" -XX:-UsePerfData -Djava.net.preferIPv4Stack=true
  -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$kafka_home/jars/*")
kafka_classes=-XX:SharedArchiveFile=$kafka_home/classes.jsa

# kafka_configure NODE PORT...   Takes the controller's port of each node, then one on which the
# nodes reach this one past any proxy.
kafka_configure() {
  local node=$1 ports=("${@:2}") voters=() proxies next
  for ((next = 1; next <= server_nodes; next++)); do
    voters+=("$next@127.0.0.1:${ports[next - 1]}")
  done
  install -m 644 /dev/stdin "$SERVER_FOLDER/server.properties" <<END
process.roles=broker,controller
node.id=$node
controller.quorum.voters=$(IFS=, && echo "${voters[*]}")
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,NODES:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
listeners=PLAINTEXT://127.0.0.1:$SERVER_PORT,CONTROLLER://127.0.0.1:${ports[node - 1]}
log.dirs=data
offsets.topic.replication.factor=$server_nodes
offsets.topic.num.partitions=$server_nodes
transaction.state.log.replication.factor=$server_nodes
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=100
log.index.size.max.bytes=262144
log.cleaner.dedupe.buffer.size=2097152
log.segment.delete.delay.ms=1000
# After a crash, the broker is let in again only once its old session has run out.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=3000
END
  read -ra proxies <<<"${SERVER_PROXY_PORTS-}"
  ((${#proxies[@]} == 0)) || kafka_advertise "${proxies[node - 1]}" "${ports[-1]}"
}

# kafka_advertise PROXY_PORT PEER_PORT
kafka_advertise() {
  sed -i "s|^listeners=.*|&,NODES://127.0.0.1:$2|" "$SERVER_FOLDER/server.properties"
  cat >>"$SERVER_FOLDER/server.properties" <<END
advertised.listeners=PLAINTEXT://127.0.0.1:$1,NODES://127.0.0.1:$2
inter.broker.listener.name=NODES
END
}

# Keeps formatted storage and an archive of loaded classes, which spare each start a few seconds.
server_install() (
  mkdir -p "$kafka_home"
  exec {lock}<"$kafka_home"
  flock "$lock"
  [[ ! -e $kafka_home/complete ]] || exit 0
  echo "Installing Apache Kafka $kafka_version in $kafka_home" >&2
  rm -rf "${kafka_home:?}"/*
  unset SERVER_PROXY_PORTS
  server_nodes=1
  read -r SERVER_PORT controller < <(free_ports 2)
  SERVER_FOLDER=$(mktemp -d -t mailroom-kafka.XXXXXX)
  trap discard EXIT
  cp "$kafka_pom" "$SERVER_FOLDER/pom.xml"
  mvn --batch-mode --quiet --file "$SERVER_FOLDER/pom.xml" -Dkafka.version=$kafka_version \
    -DoutputDirectory="$kafka_home/jars" dependency:copy-dependencies >&2
  chmod -R a+rX "$kafka_home"

  ((EUID != 0)) || chown nobody: "$SERVER_FOLDER"
  kafka_configure 1 "$controller"
  prepare "${kafka_java[@]}" kafka.tools.StorageTool format --config server.properties \
    --cluster-id bWFpbHJvb20tc2NyYXRjaA --add-scram "SCRAM-SHA-256=[$kafka_scram_user]" \
    --add-scram "SCRAM-SHA-512=[$kafka_scram_user]"
  cp -r "$SERVER_FOLDER/data" "$kafka_home/data"
  kafka_classes=-XX:ArchiveClassesAtExit=classes.jsa server_start {lock}<&-
  stop_process server TERM
  install -m 644 "$SERVER_FOLDER/classes.jsa" "$kafka_home"
  touch "$kafka_home/complete"
)

# Takes what kafka_configure does.
kafka_create_node() {
  kafka_configure "$@"
  cp -r "$kafka_home/data" "$SERVER_FOLDER"
  sed -i "s/^node.id=.*/node.id=$1/; /^directory.id=/d" "$SERVER_FOLDER/data/meta.properties"
  chown -R --reference="$SERVER_FOLDER" "$SERVER_FOLDER/data"
  server_start
}

server_create() {
  local ports
  read -ra ports < <(free_ports 2)
  kafka_create_node 1 "${ports[@]}"
}

server_start() {
  launch server "Kafka Server started" "${kafka_java[@]}" "$kafka_classes" \
    -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info kafka.Kafka server.properties "$@"
}

server_admin() {
  "${kafka_java[@]}" "$kafka_classes" "$1" --bootstrap-server "127.0.0.1:$SERVER_PORT" "${@:2}"
}

server_url() {
  echo "kafka://$(server_hosts)"
}
