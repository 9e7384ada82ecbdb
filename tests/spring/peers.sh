# shellcheck shell=bash
# Runs the peers `spring` (app/) and `mailroom` (counterpart.cpp) in a folder whose one
# application.properties is all their settings. Each reads commands, and prints `done` after each:
#
#   send DESTINATION FIRST LAST   orders with those ids, keyed by their 50 customers
#   listen DESTINATION            prints `handled ...` for each order
#   request DESTINATION ID        prints the reply, `quoted ...`
#   hold                          from now on handlers print `holding ID`, and never return
#   leave DESTINATION             Spring only: stops that listener, which spares a new JVM
#   answer DESTINATION            mailroom only: Spring does it on `listen`
#
# At the end of its input, a peer stops in good order.
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=scripts/lib/common.sh
source "$here/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/scratch.sh
source "$root/scripts/lib/scratch.sh"

[[ $# == 1 && -x $1 && -n ${SERVER_CONTROL-} ]] || { usage >&2 && exit 2; }
counterpart=$(realpath "$1")
jar=$("$root/scripts/lib/build-java" "$here/app")/app.jar
enter_scratch
cp "$here/$SERVER_NAME.properties" application.properties
touch {spring,mailroom}.{out,log}
export LC_ALL=C.UTF-8

declare -A pids inputs
last_id=0

give_up() {
  tail -n 25 -- *.out *.log | cut -c 1-300 >&2
  fail "$*"
}

run_spring() {
  exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xmx256m -jar "$jar" \
    --spring.main.banner-mode=off --logging.level.root=warn
}

run_mailroom() {
  exec "$counterpart"
}

# start PEER
start() {
  local input
  rm -f "$1.in"
  mkfifo "$1.in"
  (
    # Or the other peer would never see the end of its input.
    for input in "${inputs[@]}"; do exec {input}>&-; done
    "run_$1" <"$1.in" >>"$1.out" 2>>"$1.log"
  ) &
  pids[$1]=$!
  exec {input}>"$1.in"
  inputs[$1]=$input
}

close_input() {
  local input=${inputs[$1]}
  exec {input}>&-
  unset "inputs[$1]"
}

# finish PEER
finish() {
  close_input "$1"
  { eventually has_ended "${pids[$1]}" && wait "${pids[$1]}"; } || give_up "$1 did not stop cleanly"
}

# lines PEER PATTERN   Counts them.
lines() {
  grep -c -- "$2" "$1.out" || true
}

# has_printed PEER COUNT PATTERN
has_printed() {
  (($(lines "$1" "$3") >= $2)) && return
  ! has_ended "${pids[$1]}" || give_up "$1 has ended"
  return 1
}

# await PEER COUNT PATTERN
await() {
  eventually has_printed "$@" || give_up "$1 did not print $2 lines with '$3'"
}

# tell PEER WORD...   Returns once it is done.
tell() {
  local before
  before=$(lines "$1" '^done$')
  ! has_ended "${pids[$1]}" || give_up "$1 has ended"
  echo "${*:2}" >&"${inputs[$1]}"
  await "$1" $((before + 1)) '^done$'
}

# send PEER DESTINATION COUNT   Lists in `round` the lines that these orders must bring about.
send() {
  local id first=$((last_id + 1))
  last_id=$((last_id + $3))
  for ((id = first; id <= last_id; id++)); do
    echo "handled $2 $id customer=zoë-$((id % 50)) items=tea+crème \"brûlée\"" \
      "key=zoë-$((id % 50)) origin=$1"
  done >round
  tell "$1" send "$2" "$first" "$last_id"
}

# handled PEER...   Prints their lines of the last round.
handled() {
  grep -hxFf round -- "${@/%/.out}" || true
}

has_begun() {
  [[ -n $(handled "$1") ]]
}

has_handled_all() {
  (($(handled "$@" | sort -u | wc -l) == $(wc -l <round)))
}

# expect_all WHEN PEER...
expect_all() {
  eventually has_handled_all "${@:2}" ||
    give_up "$1: of $(wc -l <round), ${*:2} handled $(handled "${@:2}" | sort -u | wc -l) as sent"
}

exchange_both_ways() {
  tell spring listen to-spring
  tell mailroom listen to-mailroom
  send mailroom to-spring 50
  expect_all "from mailroom to Spring" spring
  send spring to-mailroom 50
  expect_all "from Spring to mailroom" mailroom
}

# kill_while_holding VICTIM SURVIVOR   Both listen to `shared`.
kill_while_holding() {
  tell "$1" hold
  send "$2" shared 100
  await "$1" 1 '^holding'
  eventually has_begun "$2" || give_up "$2 got nothing while $1 was holding"
  kill_hard "${pids[$1]}"
  close_input "$1"
  expect_all "after $1 was killed" "$2"
}
