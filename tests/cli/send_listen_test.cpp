#include "cli/terminal.hpp"

#include <csignal>

using namespace mailroom::test;
using namespace std::string_literals;
using Catch::Contains;

TEST_CASE_METHOD(terminal, "a message arrives with its id, key and headers") {
  const auto id = lines_of(out("mailroom send q hi --key ada --header a=1 --header b=x=y")).at(0);
  CHECK(take(1, "--json") == R"({"id":")" + id +
                                 R"(","destination":"q","key":"ada",)"
                                 R"("headers":{"a":"1","b":"x=y"},"attempt":1,"payload":"hi"})"
                                 "\n");
  CHECK(out("mailroom send q hi --id mine") == "mine\n");
}

TEST_CASE_METHOD(terminal, "a payload is sent as it was typed") {
  out("mailroom send q '[a,b]'; mailroom send q -5; mailroom send q -- --help; "
      "mailroom send q '' </dev/zero; mailroom send q --key= last");
  CHECK(take(5) == "[a,b]\n-5\n--help\n\nlast\n");
}

TEST_CASE_METHOD(terminal, "JSON output is valid for any bytes") {
  out(R"(mailroom send q --id 1 --key $'k\xff' --header $'h=\xc3(' --header $'t=\e"')", "\0\xff"s);
  CHECK(take(1, "--json") ==
        "{\"id\":\"1\",\"destination\":\"q\",\"key\":\"k\ufffd\",\"key_base64\":\"a/8=\","
        "\"headers\":{\"h\":\"\ufffd(\",\"t\":\"\\u001b\\\"\"},\"headers_base64\":{\"h\":\"wyg=\"},"
        "\"attempt\":1,\"payload_base64\":\"AP8=\"}\n");
}

TEST_CASE_METHOD(terminal, "--priority, --delay and --expires reach the broker") {
  out("mailroom declare q; mailroom send q stale --expires 1ms; mailroom send q later --delay 1h; "
      "mailroom send q low; mailroom send q high --priority 9");
  CHECK(take(2) == "high\nlow\n");
  CHECK_THAT(out("mailroom status --json"),
             Contains(R"("waiting":1,)") && Contains(R"("expired":1,)"));
}

TEST_CASE_METHOD(terminal, "--lines reads a file however it was saved") {
  const std::string file =
      GENERATE("a\nb c\n", "a\r\nb c\r\n", "\ufeffa\nb c", "\ufeff\r\n\na\n\r\nb c\r");
  CHECK(out("mailroom send q --lines", file).empty());
  CHECK(kept() == 2);
  CHECK(take(2) == "a\nb c\n");
}

TEST_CASE_METHOD(terminal, "--lines keeps the order of a long input") {
  out("seq -f '%0100g' 30000 > lines; cat lines | mailroom send q --lines");
  out("mailroom listen q --count 30000 | cmp - lines");
}

TEST_CASE_METHOD(terminal, "--lines sends a line without waiting for the next") {
  auto slow = script("mailroom send q --lines");
  slow.open_input = true;
  process sender{slow};
  sender.write("first\nsec");
  CHECK(take(1) == "first\n");
  sender.write("ond\n");
  CHECK(take(1) == "second\n");
  sender.close_input();
  CHECK(sender.wait().status == 0);
}

TEST_CASE_METHOD(terminal, "--key-field takes a string, or a number as it was written") {
  out("mailroom send q --lines --key-field k", R"({"in": {"k": 1}, "k": "caf\u00e9"})"
                                               "\n"
                                               R"({"k": 123456789012345678901234, "z": [2]})"
                                               "\n \t\n"
                                               R"({"k": -1.50})");
  CHECK_THAT(take(3, "--json"), Contains(R"("key":"café")") &&
                                    Contains(R"("key":"123456789012345678901234")") &&
                                    Contains(R"("key":"-1.50")"));
}

TEST_CASE_METHOD(terminal, "a bad line is named, and exactly those before it are sent") {
  const auto [bad, cause] = GENERATE(table<std::string, std::string>({
      {R"({"other": 1})", "no string or number 'k'"},
      {R"({"k": ["a"]})", "no string or number 'k'"},
      {R"({"k": 1} {"k": 2})", "not JSON"},
      {R"({"k": ")" + std::string(200, 'k') + "\"}", "mailroom.limits.headers"},
      {std::string(1001, 'x'), "mailroom.limits.payload"},
  }));
  const std::string good = "{\"k\": 1}\n";
  CHECK_THAT(error(2,
                   "mailroom send q --lines --key-field k --set mailroom.limits.payload=1000B "
                   "--set mailroom.limits.headers=100B",
                   good + "\n" + good + bad + "\n" + good),
             Contains("line 4: ") && Contains(cause) && Contains("only lines 1-3 were sent"));
  CHECK(kept() == 2);
}

TEST_CASE_METHOD(terminal, "input past the limit is refused without reading on") {
  CHECK_THAT(error(2, "mailroom send q </dev/zero"), Contains("mailroom.limits.payload"));
  CHECK_THAT(error(2, "mailroom send q --lines </dev/zero"),
             Contains("line 1: ") && Contains("nothing was sent"));
  CHECK_THAT(error(2, "mailroom send q 12345 --set mailroom.limits.payload=4B"),
             Contains("mailroom.limits.payload"));
  CHECK_THAT(error(2, "mailroom send q --lines", "\xff\xfex\0\n\0"s), Contains("UTF-16"));
  CHECK(kept() == 0);
  out("mailroom send q --lines --set mailroom.limits.payload=4B", "\ufeff1234\r\n");
  CHECK(take(1) == "1234\n");
}

TEST_CASE_METHOD(terminal, "a full disk fails a send and loses nothing") {
  // Each line is too much for the disk, so none gets through however they are batched.
  out("mailroom send q before; seq -f '%0600000g' 3 > lines");
  CHECK_THAT(error(1, "ulimit -f 256; mailroom send q < lines"), Contains("mailroom.db"));
  CHECK_THAT(error(1, "ulimit -f 256; mailroom send q --lines < lines"),
             Contains("nothing was sent for certain"));
  out("mailroom send q after");
  CHECK(take(2) == "before\nafter\n");
}

TEST_CASE_METHOD(terminal, "a full disk ends a listener and loses nothing") {
  const std::string words = GENERATE("listen q --group mailroom", "work q -- awk 1");
  out("mailroom declare q; seq 200 | mailroom send q --lines");
  CHECK_THAT(error(1, "ulimit -f 32; MAILROOM_MESSAGING_TIMEOUT=10m mailroom " + words),
             Contains("mailroom.db"));
  CHECK_THAT(out("mailroom status --json"), Contains(R"("dead":0,)"));
  CHECK(kept() == 200);
}

TEST_CASE_METHOD(terminal, "--count takes exactly that many") {
  out("seq 100 | mailroom send q --lines");
  CHECK(take(2) == "1\n2\n");
  CHECK_THAT(out("mailroom status --json"), Contains(R"("ready":98,"in_flight":0,"waiting":0,)"));
  CHECK(take(1) == "3\n");
}

TEST_CASE_METHOD(terminal, "listen with no group takes nothing and leaves nothing") {
  out("echo one | mailroom send q");
  CHECK(out("mailroom listen q --idle 100ms") == "one\n");
  CHECK(out("mailroom listen q --count 1") == "one\n");
  CHECK_THAT(out("mailroom status --json"), Contains(R"("groups":[])"));
}

TEST_CASE_METHOD(terminal, "output that cannot be written costs the message nothing") {
  const std::string words = GENERATE("listen q --group mailroom", "work q -- cat");
  const auto [redirect, cause] = GENERATE(table<std::string, std::string>({
      {"exec >/dev/full", "No space left"},
      {"exec > >(true); wait $!", "Broken pipe"},
  }));
  out("seq 3 | mailroom send q --lines");
  CHECK_THAT(error(1, redirect + "; mailroom " + words),
             Contains("standard output") && Contains(cause));
  CHECK_THAT(take(3, "--json"), !Contains(R"("attempt":2)"));
}

TEST_CASE_METHOD(terminal, "listen exits on SIGTERM while its reader is stalled") {
  out("head -c 1000000 /dev/zero | mailroom send q");
  process listener{script("exec mailroom listen q --group mailroom > >(head -c 1 >/dev/null; "
                          "echo stalled; exec sleep 60 >&- 2>&-)")};
  listener.wait_for_line("stalled");
  listener.signal(SIGTERM);
  CHECK(listener.wait(std::chrono::seconds{10}).status == 0);
  check_untried();
}
