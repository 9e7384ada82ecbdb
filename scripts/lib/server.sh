# shellcheck shell=bash disable=SC2034
# Runs the processes of a scratch server. Each file in servers/ describes one server, with:
#
#   debian_packages, conda_packages   what to install, and what to install for --newest
#   server_install                    if they are not enough: fetches the rest into $server_cache
#   server_create                     makes the data and the accounts, and calls server_start
#   server_start [OPTION...]          calls `launch server ...`
#   server_admin [OPTION...]          runs the server's own client
#   server_url                        prints the URL
#   server_exports                    if the URL is not enough: exports what else a client needs
#   stop_signal, discard_signal       if not TERM and KILL: to stop in good order, and at the end
#
# A file in clusters/ builds on one of those. It sets server_nodes, and makes each with `on_node`.

server_nodes=1
debian_packages=()
conda_packages=()
stop_signal=TERM
discard_signal=KILL
server_install() { :; }
server_exports() { :; }

# When root asks, the server runs as nobody, who cannot read root's home.
server_cache=${XDG_CACHE_HOME:-$HOME/.cache}/mailroom/servers
((EUID != 0)) || server_cache=/var/cache/mailroom/servers

# PostgreSQL refuses to run as root, and no other server needs to.
unprivileged=()
((EUID != 0)) || unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)

server_file() {
  local cluster=${BASH_SOURCE[0]%/*}/clusters/$1.sh
  [[ -f $cluster ]] && echo "$cluster" || echo "${BASH_SOURCE[0]%/*}/servers/$1.sh"
}

load_server() {
  # shellcheck source=/dev/null
  source "$(server_file "$1")"
}

# Below the ports of outgoing connections, one of which could take it while the server is down.
free_port() {
  local port
  while port=$((12000 + SRANDOM % 20000)); do
    grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6 || break
  done
  echo "$port"
}

# free_ports COUNT   On one line. They differ from each other, and from the server's and its proxy's.
free_ports() {
  local found=() port
  while ((${#found[@]} < $1)); do
    port=$(free_port)
    [[ " ${found[*]} ${SERVER_PORTS-} ${SERVER_PROXY_PORTS-} " == *" $port "* ]] || found+=("$port")
  done
  echo "${found[*]}"
}

# Prints HOST:PORT of each node, with commas between.
server_hosts() {
  echo "127.0.0.1:${SERVER_PORTS// /,127.0.0.1:}"
}

# on_node NUMBER COMMAND...   Runs it with the folder and the port of that node of a cluster.
on_node() {
  local folder=$SERVER_FOLDER/node$1
  [[ $1 =~ ^[1-$server_nodes]$ ]] || fail "$SERVER_NAME has no node $1"
  [[ -d $folder ]] || { mkdir "$folder" && chown --reference="$SERVER_FOLDER" "$folder"; }
  SERVER_FOLDER=$folder SERVER_PORT=$(cut -d ' ' -f "$1" <<<"$SERVER_PORTS") "${@:2}"
}

# prepare COMMAND...   Runs it in the server's folder as the server's user, silently unless it fails.
prepare() {
  local output
  output=$(cd "$SERVER_FOLDER" && "${unprivileged[@]}" "$@" 2>&1) ||
    fail "$1 failed:"$'\n'"$output"
}

pid_of() {
  local pid
  { read -r pid <"$SERVER_FOLDER/$1.id"; } 2>/dev/null && echo "$pid"
}

# launch PROCESS READY COMMAND...   Starts it, and waits for the text READY in PROCESS.log.
launch() {
  local process=$1 ready=$2 log=$SERVER_FOLDER/$1.log
  shift 2
  ! pid_of "$process" >/dev/null || fail "$SERVER_NAME is already running"
  : >"$log"
  # The shell stays to reap the process and to withdraw its id, so that no stale id is signalled.
  # shellcheck disable=SC2016
  local keeper='"$@" & echo $! >"$0.id"; wait; rm "$0.id"; echo "The process has ended."'
  env --chdir="$SERVER_FOLDER" setsid --fork bash -c "$keeper" "$process" \
    env --default-signal "${unprivileged[@]}" "$@" </dev/null &>>"$log"

  local deadline=$((SECONDS + 120))
  until grep -qF "$ready" "$log" && pid_of "$process" >/dev/null; do
    if grep -qF "The process has ended." "$log" || ((SECONDS > deadline)); then
      fail "$1 did not start:"$'\n'"$(tail -n 20 "$log")"
    fi
    sleep 0.02
  done
}

# stop_process PROCESS SIGNAL
stop_process() {
  local pid deadline=$((SECONDS + 60))
  pid=$(pid_of "$1") || return 0
  { kill "-$2" "$pid" && kill -CONT "$pid"; } 2>/dev/null || true
  while pid_of "$1" >/dev/null; do
    ((SECONDS < deadline)) || fail "$SERVER_NAME (process $pid) does not end on SIG$2"
    sleep 0.02
  done
}

# The children go too, as in a power cut. The parent is stopped first, so that it makes no more.
crash_process() {
  local pid child
  pid=$(pid_of "$1") || return 0
  kill -STOP "$pid"
  while IFS=/ read -r _ _ child _; do
    kill -KILL "$child" 2>/dev/null || true
  done < <(grep -lsx "PPid:"$'\t'"$pid" /proc/[0-9]*/status)
  stop_process "$1" KILL
}

discard() {
  local file
  for file in "$SERVER_FOLDER"/node?/*.id "$SERVER_FOLDER"/*.id; do
    SERVER_FOLDER=${file%/*} stop_process "$(basename "$file" .id)" "$discard_signal"
  done
  rm -rf "$SERVER_FOLDER"
}
