# shellcheck shell=bash
# For scripts that run mailroom programs, and must leave no file and no process behind.

# Moves to a new folder, which is removed at exit. Jobs that still run then are killed.
enter_scratch() {
  scratch=$(mktemp -d -t mailroom.XXXXXX)
  trap leave_scratch EXIT
  cd "$scratch" || exit
  # The caller's own settings could name a real broker.
  unset "${!MAILROOM_@}" "${!SPRING_@}" "${!CN1_@}"
}

leave_scratch() {
  local job
  for job in $(jobs -rp); do
    kill_hard "$job"
  done
  rm -rf "$scratch"
}

# kill_hard PID   Ends a job with SIGKILL, without the shell's remark on it.
kill_hard() {
  { kill -KILL "$1" && wait "$1"; } 2>/dev/null || true
}

# eventually COMMAND...   Repeats it until it succeeds, for up to 30 seconds.
eventually() {
  local deadline=$((SECONDS + 30))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}

has_ended() {
  ! kill -0 "$1" 2>/dev/null
}

# stop_gently PID   Succeeds if the job still runs, and SIGTERM makes it exit with 0.
stop_gently() {
  kill -TERM "$1" && eventually has_ended "$1" && wait "$1"
}
