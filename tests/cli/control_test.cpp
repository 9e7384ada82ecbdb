#include "cli/terminal.hpp"

#include <csignal>

using namespace mailroom::test;
using Catch::Contains;

namespace {

struct control_room : terminal {
  /// It prints each message of its own destination.
  command listener(const std::string& name) const {
    out("mailroom send " + name + " ready");
    return script("exec mailroom listen " + name +
                  " --group g --set mailroom.application.name=" + name);
  }

  /// What bash offers for the last of these words.
  std::string offered(const std::string& words) const {
    return out("source <(mailroom completion bash); COMP_WORDS=(mailroom " + words +
               "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _mailroom; echo \"${COMPREPLY[*]}\"");
  }
};

} // namespace

TEST_CASE_METHOD(control_room, "pause holds a group until resume, and status says so") {
  out("mailroom declare q --group a; mailroom declare q --group b; mailroom send q tea");
  CHECK_THAT(error(1, "mailroom pause q --group c"), Contains("'q' has no group 'c'"));
  CHECK(out("mailroom pause q") == "q/a is paused\nq/b is paused\n");
  CHECK(out("mailroom resume q --group b") == "q/b is resumed\n");
  process held{script("exec mailroom listen q --group a --count 1")};
  CHECK(out("mailroom listen q --group b --count 1") == "tea\n");

  CHECK_THAT(out("mailroom status"), Contains("q/a: paused for") && !Contains("q/b"));
  CHECK_THAT(out("mailroom status --json"), Contains(R"("paused":true},{"name":"b")"));
  CHECK(held.out().empty());
  CHECK(out("mailroom resume q") == "q/a is resumed\n");
  CHECK(held.wait().out == "tea\n");
  CHECK(out("mailroom resume q") == "nothing of that name is paused\n");
}

TEST_CASE_METHOD(control_room, "stop waits for the handler that is running") {
  out("mkfifo go; mailroom send q tea");
  process worker{script("exec mailroom work q -- sh -c 'echo begun >&2; cat go'")};
  worker.wait_for_error("begun");
  CHECK_THAT(error(1, "mailroom stop --timeout 50ms"), Contains("is still draining"));
  out("echo > go");
  CHECK(worker.wait().status == 0);
  await_status(R"("ready":0,"in_flight":0)");
  CHECK_THAT(error(1, "mailroom stop"), Contains("no mailroom process"));
}

TEST_CASE_METHOD(control_room, "stop chooses among the living by name or pid") {
  process first{listener("first")};
  process second{listener("second")};
  process third{listener("third")};
  process dead{listener("dead")};
  for (auto* next : {&first, &second, &third, &dead})
    next->wait_for_line("ready");
  dead.signal(SIGKILL);
  dead.wait();

  CHECK_THAT(error(2, "mailroom stop"), Contains("(first on first)") && !Contains("dead"));
  CHECK_THAT(error(1, "mailroom stop " + std::to_string(dead.pid())), Contains("not running"));
  CHECK(out("mailroom stop first") ==
        std::to_string(first.pid()) + " (first on first) has stopped\n");
  CHECK_THAT(out("mailroom stop " + std::to_string(second.pid())), Contains("second"));
  CHECK_THAT(out("mailroom stop"), Contains("third"));
  for (auto* next : {&first, &second, &third})
    CHECK(next->wait().status == 0);
  CHECK(std::filesystem::is_empty(running.path()));
}

TEST_CASE_METHOD(control_room, "a folder that others can change is not used, and fails no app") {
  out("chmod 777 $MAILROOM_SHUTDOWN_FOLDER");
  process unlisted{listener("q")};
  unlisted.wait_for_line("ready");
  CHECK(std::filesystem::is_empty(running.path()));
  CHECK_THAT(error(1, "mailroom stop"), Contains("only this user"));
  out("mailroom send r x; touch file");
  CHECK(out("MAILROOM_SHUTDOWN_FOLDER=file/below mailroom listen r --count 1") == "x\n");
}

TEST_CASE_METHOD(control_room, "status --watch shows rates and processes, and drops the dead") {
  process worker{listener("kitchen")};
  worker.wait_for_line("ready");
  process sender{script("while :; do mailroom send kitchen tea; sleep 0.3; done")};
  process watching{script(R"(mailroom status --watch --interval 300ms | awk -W interactive '
    $4 == "g" && $9 > 0 && $11 == 1 { print "busy" }
    $NF == "running" { print "process", $1, $3; seen = 1 }
    seen && last ~ /^APPLICATION/ && NF == 0 { print "gone" }
    { last = $0; fflush() }')")};
  watching.wait_for_line("process kitchen " + std::to_string(worker.pid()));
  watching.wait_for_line("busy");
  worker.signal(SIGKILL);
  watching.wait_for_line("gone");
}

TEST_CASE_METHOD(control_room, "status --watch appends where it cannot redraw, and ends cleanly") {
  CHECK(lines_of(out("mailroom status --watch --json --count 2 --interval 100ms")).size() == 2);
  CHECK_THAT(error(2, "mailroom status --count 2"), Contains("--watch"));
  process watching{script("exec mailroom status --watch")};
  watching.wait_for_line("APPLICATION");
  watching.signal(SIGINT);
  const auto ended = watching.wait();
  CHECK(ended.status == 0);
  CHECK_THAT(ended.out, !Contains("\033"));
}

TEST_CASE_METHOD(control_room, "bash completes commands, options and settings") {
  CHECK(offered("st") == "status stop\n");
  CHECK(offered("dlq ''") == "list purge replay\n");
  CHECK(offered("dlq list q --j") == "--json\n");
  CHECK(offered("pause q --group ''") == "\n");
  CHECK(offered("send q --set mailroom.fleet.") == "mailroom.fleet.enabled=\n");
  CHECK(offered("config mailroom.shutdown.t") == "mailroom.shutdown.timeout\n");
  CHECK(offered("work q -- grep --co") == "\n");
  CHECK_THAT(error(2, "mailroom completion csh"), Contains("bash, zsh or fish"));
}
