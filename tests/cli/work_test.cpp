#include "cli/terminal.hpp"

#include <csignal>
#include <set>

using namespace mailroom::test;
using Catch::Contains;

namespace {

const std::string work = "mailroom work q --idle 100ms ";
const std::string all_finished = R"("ready":0,"in_flight":0,"waiting":0,)";
const std::string one_attempt = "--set mailroom.messaging.retry.max-attempts=1 ";

/// Returns once the process has ended, whether or not anything has reaped it.
void await_end(const terminal& shell, const std::string& pid) {
  shell.out("while grep -qs '^State:.[^Z]' /proc/" + pid + "/status; do sleep 0.01; done");
}

} // namespace

TEST_CASE_METHOD(terminal, "the command gets the message in its environment") {
  out("mailroom send q '$(hi)' --id 7 --key 'a b' --header 'h=\"'");
  CHECK(out("MAILROOM_MESSAGE_STALE=1 " + work +
            "-- sh -c 'env | grep ^MAILROOM_ | sort; cat; echo \"$0\"' '[a,b]'") ==
        "MAILROOM_MESSAGE_ATTEMPT=1\n"
        "MAILROOM_MESSAGE_DESTINATION=q\n"
        "MAILROOM_MESSAGE_HEADERS={\"h\":\"\\\"\"}\n"
        "MAILROOM_MESSAGE_ID=7\n"
        "MAILROOM_MESSAGE_KEY=a b\n"
        "$(hi)[a,b]\n");
  CHECK_THAT(out("mailroom status --json"),
             Contains(R"("name":"mailroom","ready":0,"in_flight":0)"));
}

TEST_CASE_METHOD(terminal, "the command's own send reaches the same broker, from any folder") {
  const std::string broker = GENERATE("--url sqlite:other.db", "--config other.properties",
                                      "--set mailroom.db.url=sqlite:other.db");
  folder.write("other.properties", "mailroom.messaging.url=sqlite:other.db\n");
  folder.write("below/application.properties", "mailroom.messaging.url=sqlite:wrong.db\n");
  out("mailroom send q hi " + broker);
  out(work + broker + " -- sh -c 'cd below && mailroom send next'");
  CHECK(out("mailroom listen next --count 1 --idle 1s " + broker) == "hi\n");
}

TEST_CASE_METHOD(terminal, "how the command ends decides what becomes of the message") {
  const auto [ending, attempts, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"exit 65", "1\n", "exit status 65: 1"},
      {"exit 3", "1\n2\n3\n", "exit status 3: 1"},
      {"kill -USR1 $$", "1\n2\n3\n", "killed by SIGUSR1: 1"},
      {"seq 5000 >&2; echo last >&2; exit 65", "1\n", R"(5000\nlast")"},
  }));
  out("mailroom send q hi");
  process worker{script("exec mailroom work q --set mailroom.messaging.retry.backoff=0 -- sh -c "
                        "'echo $MAILROOM_MESSAGE_ATTEMPT; echo 1 >&2; " +
                        ending + "'")};
  await_status(R"("dead":1,)");
  worker.signal(SIGTERM);
  const auto result = worker.wait();
  CHECK(result.status == 0);
  CHECK(result.out == attempts);
  CHECK_THAT(result.err, Catch::StartsWith("1\n"));
  CHECK_THAT(out("mailroom dlq list q --json"), Contains(cause));
}

TEST_CASE_METHOD(terminal, "no size of input or output deadlocks") {
  out("head -c 5000000 /dev/urandom > payload; mailroom send q < payload");
  out(work + "--group both -- cat | cmp - payload");
  out(work + "--group errors -- sh -c 'cat >&2' 2>&1 | cmp - payload");
  out(work + "--group unread -- cat payload | cmp - payload");
  CHECK(out("mailroom dlq list q").empty());
}

TEST_CASE_METHOD(terminal, "commands run at once, and their outputs do not mix") {
  out("printf '%s\\n' a b c | mailroom send q --lines");
  folder.write("job", "name=$(cat); echo $name; touch $name\n"
                      "until [ -e a -a -e b -a -e c ]; do sleep 0.01; done\n"
                      "yes $name | head -n 799999\n");
  CHECK(out(work + "--concurrency 3 -- sh job | uniq -c | sort | tr -d ' '") ==
        "800000a\n800000b\n800000c\n");
}

TEST_CASE_METHOD(terminal, "--ordered holds a key back while its first message is retried") {
  out("seq 2 | mailroom send q --lines --key k");
  process worker{
      script("exec mailroom work q --ordered --set mailroom.messaging.retry.backoff=100ms "
             "-- sh -c 'awk 1; [ -e failed ] || { touch failed; exit 1; }'")};
  CHECK(worker.wait_for_lines(3) == std::vector<std::string>{"1", "1", "2"});
}

TEST_CASE_METHOD(terminal, "a message that the environment cannot hold is dead-lettered") {
  out("mailroom send q --lines --key-field k", R"({"k": "a\u0000b"})");
  out(R"sh(mailroom send q big --header "h=$(head -c 30000 /dev/zero | tr '\0' '\1')")sh");
  out("mailroom send q fine");
  CHECK(out(work + "-- cat") == "fine");
  CHECK_THAT(out("mailroom dlq list q"), Contains("NUL byte") && Contains("too large"));
}

TEST_CASE_METHOD(terminal, "a command that cannot run uses no attempt") {
  const auto [prepare, status, cause] = GENERATE(table<std::string, int, std::string>({
      {"true", 2, "no such command"},
      {"echo '#!/bin/sh' > job", 2, "chmod +x"},
      {"echo 'true' > job; chmod +x job", 1, "#! line"},
      {"printf '#!/bin/sh\\r\\n' > job; chmod +x job", 1, "interpreter does not exist"},
  }));
  out("seq 5 | mailroom send q --lines; " + prepare);
  CHECK_THAT(error(status, "mailroom work q --concurrency 4 -- ./job"), Contains(cause));
  CHECK_THAT(take(5, "--json"), !Contains(R"("attempt":2)"));
}

TEST_CASE_METHOD(terminal, "output that cannot be held uses no attempt") {
  out("mailroom send q hi");
  CHECK_THAT(error(1, "TMPDIR=absent mailroom work q -- head -c 3000000 /dev/zero"),
             Contains("TMPDIR"));
  check_untried();
}

TEST_CASE_METHOD(terminal, "--timeout ends the whole process group, politely and then not") {
  out("mailroom send q hi");
  folder.write("job", "trap '' TERM; sleep 60 & echo $!\n"
                      "trap 'echo asked >&2' TERM; while :; do wait; done\n");
  await_end(*this, lines_of(out(work + one_attempt + "--timeout 300ms -- sh job")).at(0));
  CHECK_THAT(out("mailroom dlq list q"), Contains("timed out after 300ms: asked"));
}

TEST_CASE_METHOD(terminal, "--timeout does not count the wait for a slow reader") {
  out("mailroom send q hi");
  CHECK(out(work + one_attempt +
            "--timeout 500ms -- head -c 200000 /dev/zero | { sleep 0.8; wc -c; }") == "200000\n");
  CHECK(out("mailroom dlq list q").empty());
}

TEST_CASE_METHOD(terminal, "Ctrl-C lets a running command finish") {
  out("mailroom send q hi; mkfifo go");
  process worker{script("exec mailroom work q -- sh -c 'echo running >&2; cat go -'")};
  worker.wait_for_error("running");
  REQUIRE(::kill(-worker.pid(), SIGINT) == 0);
  out(": > go");
  const auto result = worker.wait();
  CHECK(result.status == 0);
  CHECK(result.out == "hi");
  await_status(all_finished);
}

TEST_CASE_METHOD(terminal, "a shutdown that is cut short ends the command and uses no attempt") {
  const std::string limit = GENERATE("300ms", "unlimited");
  out("mailroom send q hi");
  process worker{script("exec mailroom work q --set mailroom.shutdown.timeout=" + limit +
                        " -- sh -c 'trap \"\" TERM; sleep 60 & echo $! >&2; wait'")};
  const auto grandchild = worker.wait_for_error("");
  worker.signal(SIGTERM);
  if (limit == "unlimited")
    worker.signal(SIGINT);
  worker.wait();
  await_end(*this, grandchild);
  check_untried();
}

TEST_CASE_METHOD(terminal, "a command does not outlive a killed worker") {
  out("mailroom send q hi");
  process worker{script("exec mailroom work q -- sh -c 'echo $$ >&2; exec sleep 60'")};
  const auto child = worker.wait_for_error("");
  worker.signal(SIGKILL);
  await_end(*this, child);
}

TEST_CASE_METHOD(terminal, "what the command leaves in the background does not hold the worker") {
  out("mailroom send q hi");
  const auto background = out(work + "-- sh -c 'sleep 60 & echo $!'");
  CHECK(::kill(std::stoi(background), SIGKILL) == 0);
}

TEST_CASE_METHOD(terminal, "the command starts with no stray descriptor or signal state") {
  out("mailroom send q hi");
  CHECK(out(work + "--group files -- sh -c 'ls /proc/$$/fd; true' 9</dev/null") == "0\n1\n2\n");
  const auto masks = lines_of(
      out("trap '' CHLD; exec " + work + "-- sed -nE 's/^Sig(Blk|Ign)://p' /proc/self/status"));
  CHECK(std::stoull(masks.at(0), nullptr, 16) == 0);
  for (const int number : {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ, SIGCHLD})
    CHECK((std::stoull(masks.at(1), nullptr, 16) & (1ULL << (number - 1))) == 0);
}

TEST_CASE_METHOD(terminal, "two workers hash every file although one is killed") {
  for (int number = 0; number < 300; ++number)
    folder.write("files/file " + std::to_string(number), std::string(number * 100UL, 'x'));
  out("find files -type f | mailroom send files --lines");
  const std::string hash = "exec mailroom work files --set mailroom.messaging.lease=1s -- "
                           "sh -c 'sha256sum \"$(cat)\"'";
  process doomed{script(hash)};
  doomed.wait_for_lines(1);
  process survivor{script(hash)};
  doomed.wait_for_lines(20);
  doomed.signal(SIGKILL);
  await_status(all_finished);
  survivor.signal(SIGTERM);

  const auto printed = lines_of(doomed.wait().out + survivor.wait().out);
  const auto expected = lines_of(out("sha256sum files/*"));
  CHECK(std::set(printed.begin(), printed.end()) == std::set(expected.begin(), expected.end()));
}

TEST_CASE_METHOD(terminal, "--deduplicate runs the command once for each id") {
  const std::string send = "(mailroom send q a --id 1; mailroom send q b --id 2) >ids;";
  CHECK(out(send + send + work + "--deduplicate -- cat") == "ab");
  CHECK(out(send + work + "--deduplicate -- cat").empty());
  CHECK_THAT(out("mailroom status --json"), Contains(all_finished));
}
