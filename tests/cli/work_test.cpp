#include "cli/terminal.hpp"

#include <csignal>
#include <set>

using namespace mailroom::test;
using Catch::Contains;

namespace {

const std::string work = "mailroom work q --idle 100ms ";
const std::string all_finished = R"("ready":0,"in_flight":0,"waiting":0,)";
const std::string one_attempt = "--set mailroom.messaging.retry.max-attempts=1 ";

} // namespace

TEST_CASE_METHOD(terminal, "the command gets the message in its environment") {
  out("mailroom send q '$(hi)' --id 7 --key 'a b' --header 'h=\"'");
  CHECK(out("MAILROOM_MESSAGE_STALE=1 " + work +
            "-- sh -c 'env | grep ^MAILROOM_M | sort; cat; echo \"$0\"' '[a,b]'") ==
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
  await_end(lines_of(out(work + one_attempt + "--timeout 300ms -- sh job")).at(0));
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
  await_end(grandchild);
  check_untried();
}

TEST_CASE_METHOD(terminal, "nothing that a command started outlives a killed worker") {
  const std::string mode = GENERATE("", "--stream");
  out("mailroom send q hi");
  folder.write("job", "sleep 60 & echo $! >&2\n"
                      "(setsid sh -c 'echo $$ >&2; exec sleep 60' &)\n"
                      "(env -i sh -c 'echo $$ >&2; exec sleep 60' &)\n"
                      "echo $$ >&2; exec sleep 60\n");
  process worker{script("exec mailroom work q " + mode + " -- sh job 2>&1")};
  const auto tree = worker.wait_for_lines(4);
  worker.signal(SIGKILL);
  for (const auto& pid : tree)
    await_end(pid);
}

TEST_CASE_METHOD(terminal, "what a command leaves in the background lasts as long as the worker") {
  out("seq 2 | mailroom send q --lines");
  folder.write("job", "if [ -e pid ]; then kill -0 $(cat pid) && cat pid\n"
                      "else sleep 60 & echo $! > pid; fi\n");
  await_end(lines_of(out(work + "-- sh job")).at(0));
}

TEST_CASE_METHOD(terminal, "the settings that a command inherits do not bind its own mailroom") {
  out("mailroom send q hi");
  CHECK(out(work + "--set mailroom.application.name=outer --set mailroom.http.intake-token=t "
                   "--set mailroom.http.address=127.0.0.1:0 -- sh -c 'env | grep _HTTP_; mailroom "
                   "config mailroom.messaging.group --set mailroom.application.name=inner'") ==
        "inner\n");
}

TEST_CASE_METHOD(terminal, "a command's output is the reply to a request") {
  folder.write("job", "tr a-z A-Z | grep -v BAD || { echo no good >&2; exit 65; }");
  process worker{script("exec mailroom work q -- sh job")};
  CHECK(out("mailroom request q hi") == "HI\n");
  CHECK(out("mailroom request q", "piped") == "PIPED\n");
  CHECK_THAT(error(1, "mailroom request q bad"), Contains("exit status 65: no good"));
  CHECK_THAT(error(1, "mailroom request nobody hi --timeout 50ms"), Contains("no reply came"));
  CHECK(worker.out().empty());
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

namespace {

/// A stream worker in which `body` sees the message's `$id` and `$payload`, and may `answer`.
std::string stream_worker(const std::string& body) {
  return R"sh(answer() { echo "{\"id\": \"$id\", \"outcome\": \"$1\"${2:+, $2}}"; }
take() {
  read -r line && [[ $line =~ \"id\":\"([^\"]*)\".*\"attempt\":([0-9]+),\"payload\":\"(.*)\" ]] &&
    id=${BASH_REMATCH[1]} attempt=${BASH_REMATCH[2]} payload=${BASH_REMATCH[3]}
}
while take; do
)sh" + body +
         "\ndone\n";
}

const std::string stream = "exec mailroom work q --stream --backoff 0 ";

} // namespace

TEST_CASE_METHOD(terminal, "one stream worker answers many messages, and may print between") {
  out("printf '%s\\n' a retry reject b odd nan | mailroom send q --lines");
  folder.write("job", stream_worker(R"sh(echo "$line"; printf 'half {a line'
case $payload in
  retry | reject | odd) answer $payload '"error": "no luck"' ;;
  nan) echo; answer done '"reply": NaN' ;;
  *) answer done "\"reply\": {\"pid\": $$, \"cost\": [1.50, \"$payload\"]}" ;;
esac)sh"));
  process worker{script(stream + "-- bash job")};
  await_status(R"("dead":4,)");
  const auto replies = worker.wait_for_lines(2);
  CHECK_THAT(replies[0], Catch::EndsWith(R"(,"cost":[1.50,"a"]})"));
  CHECK(replies[0].substr(0, replies[0].find(',')) == replies[1].substr(0, replies[1].find(',')));
  CHECK_THAT(out("mailroom dlq list q"),
             Contains("no luck") && Contains("outcome 'odd'") && Contains("not JSON"));
  CHECK_THAT(worker.err(), Contains("printed: half {a line") &&
                               Contains(R"("attempt":3,"payload":"retry")") &&
                               !Contains(R"("attempt":2,"payload":"reject")"));
}

TEST_CASE_METHOD(terminal, "a stream worker's crash or hang costs only its message an attempt") {
  const auto [fault, cause] = GENERATE(table<std::string, std::string>(
      {{"exit 3", "exit status 3: dying"}, {"wait", "timed out after 1s: dying"}}));
  const std::string held = GENERATE("1", "3");
  out("printf '%s\\n' a poison b c | mailroom send q --lines");
  folder.write("job",
               stream_worker("if [[ $payload == poison ]]; then\n"
                             "setsid sleep 60 & echo $! > pid; echo dying >&2; " +
                             fault + "\nfi\nanswer done \"\\\"reply\\\": \\\"$payload\\\"\""));
  process worker{
      script(stream + "--max-attempts 1 --timeout 1s --in-flight " + held + " -- bash job")};
  const auto handled = worker.wait_for_lines(3);
  CHECK(std::set(handled.begin(), handled.end()) == std::set<std::string>{"a", "b", "c"});
  await_status(R"("dead":1,)");
  CHECK_THAT(out("mailroom dlq list q"), Contains("poison") && Contains(cause));
  await_end(lines_of(folder.read("pid")).at(0));
}

TEST_CASE_METHOD(terminal, "a stream worker that ends without reading costs no attempt") {
  out("seq 2 | mailroom send q --lines");
  folder.write("job", "[ -e started ] || { touch started; sleep 0.1; exit 1; }\n" +
                          stream_worker(R"(answer done "\"reply\": $attempt"; sleep 0.05; exit)"));
  process worker{script(stream + "-- bash job")};
  CHECK(worker.wait_for_lines(2) == std::vector<std::string>{"1", "1"});
}

TEST_CASE_METHOD(terminal, "with --in-flight a stream worker may answer out of order") {
  folder.write("job", stream_worker(R"(first=$id earlier=$payload; take
answer done "\"reply\": \"$payload\""; id=$first; answer done "\"reply\": \"$earlier\"")"));
  process worker{script(stream + "--in-flight 2 -- bash job")};
  CHECK(out("mailroom request q a > a & mailroom request q b; wait; cat a") == "ba");
}

TEST_CASE_METHOD(terminal, "with --in-flight the wait behind other messages is not timed") {
  out("seq 12 | mailroom send q --lines");
  folder.write("job", stream_worker(R"(sleep 0.25; answer done "\"reply\": $attempt")"));
  process worker{script(stream + "--in-flight 12 --timeout 2s -- bash job")};
  CHECK(worker.wait_for_lines(12) == std::vector<std::string>(12, "1"));
}

TEST_CASE_METHOD(terminal, "an answer with another id settles nothing, and is pointed out") {
  out("mailroom send q a --id 1; mailroom send q b --id 2");
  folder.write("job", stream_worker(R"(id=7 answer reject
answer done "\"reply\": \"$payload\""; answer reject)"));
  process worker{script(stream + "-- bash job")};
  CHECK(worker.wait_for_lines(2) == std::vector<std::string>{"a", "b"});
  worker.wait_for_error("answered for the id '7', but '1' awaits an answer");
  await_status(all_finished);
  CHECK(out("mailroom dlq list q").empty());
}

TEST_CASE_METHOD(terminal, "a stream carries large and binary payloads, and ends with its input") {
  out("head -c 3000000 /dev/urandom > payload");
  process worker{script(
      stream +
      R"(-- sh -c 'stdbuf -oL sed "s/\"payload_/\"outcome\":\"done\",\"reply_/"; echo bye >&2')")};
  out("mailroom request q < payload | cmp - payload");
  worker.signal(SIGTERM);
  const auto result = worker.wait();
  CHECK(result.status == 0);
  CHECK(result.err == "bye\n");
}
