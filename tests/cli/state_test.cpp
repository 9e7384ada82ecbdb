#include "cli/terminal.hpp"

#include <csignal>

namespace mailroom::test {
namespace {

using Catch::Contains;

TEST_CASE_METHOD(terminal, "limit counts across processes") {
  CHECK(out("mailroom limit logins ada --rate 3/1h --cost 2") ==
        "allowed remaining=1 retry_after_ms=0\n");
  out("mailroom limit logins ada --rate 3/1h");
  const auto denied = run("mailroom limit logins ada --rate 3/1h");
  CHECK(denied.status == 75);
  CHECK_THAT(denied.out, Contains("denied remaining=0 retry_after_ms=3"));
  CHECK_THAT(error(2, "mailroom limit logins ada --rate 3/60"), Contains("needs a unit"));
  CHECK(run("mailroom limit logins ada --rate 3/1h --url sqlite:no/such/folder.db").status == 1);
}

TEST_CASE_METHOD(terminal, "lock runs one command at a time") {
  process holder{script("exec mailroom lock job -- sh -c 'echo $LOCK_FENCE; exec sleep 600'")};
  const auto fence = std::stoll(holder.wait_for_lines(1).front());
  CHECK_THAT(error(75, "mailroom lock job --wait 50ms -- true"),
             Contains("-" + std::to_string(holder.pid()) + "-"));
  process waiter{script("mailroom lock job --wait 1m -- sh -c 'echo $LOCK_FENCE; exit 7'")};
  holder.signal(SIGTERM);
  CHECK(holder.wait().status == 128 + SIGTERM);
  const auto next = waiter.wait();
  CHECK(next.status == 7);
  CHECK(std::stoll(next.out) > fence);
  CHECK(out("mailroom lock job -- cat", "piped") == "piped");
}

TEST_CASE_METHOD(terminal, "nothing that a locked command started outlives its lock") {
  folder.write("job", "sleep 600 & echo $!; (setsid sleep 600 & echo $!); wait\n");
  process holder{script("exec mailroom lock job -- sh job")};
  const auto tree = holder.wait_for_lines(2);
  holder.signal(GENERATE(SIGTERM, SIGKILL));
  for (const auto& pid : tree)
    await_end(pid);
}

TEST_CASE_METHOD(terminal, "a paused holder loses its lock, and its command") {
  process holder{script("exec mailroom lock job --set mailroom.lock.lease=2s -- "
                        "sh -c 'echo began; exec sleep 600'")};
  holder.wait_for_line("began");
  holder.signal(SIGSTOP);
  out("mailroom lock job --wait 20s -- true");
  holder.signal(SIGCONT);
  const auto ended = holder.wait();
  CHECK(ended.status == 1);
  CHECK_THAT(ended.err, Contains("was lost"));
}

TEST_CASE_METHOD(terminal, "cache puts, gets, evicts and clears") {
  out("mailroom cache put prices tea 3; mailroom cache put prices milk --ttl 1h", "{\"a\": 1}\n");
  CHECK(out("mailroom cache get prices tea; mailroom cache get prices milk") == "3\n{\"a\": 1}\n");
  error(1, "mailroom cache evict prices tea; mailroom cache get prices tea");
  error(1, "mailroom cache clear prices; mailroom cache get prices milk");
  error(2, "mailroom cache put prices tea 3 --ttl 0");
  error(2, "mailroom cache put prices tea '!leased 0123456789abcdef'");
}

TEST_CASE_METHOD(terminal, "the commands refuse a store that their replicas would not share") {
  const std::string command = GENERATE("limit a b --rate 1/s", "cache get a b", "lock a -- true");
  CHECK_THAT(error(2, "MAILROOM_CLUSTER_REPLICAS=3 mailroom " + command),
             Contains("other hosts cannot see"));
}

TEST_CASE_METHOD(terminal, "cron prints firings") {
  CHECK(
      out("mailroom cron '30 2 * * *' --zone Europe/Paris --from 2027-03-27T12:00:00Z --count 2") ==
      "2027-03-28T03:00:00+02:00\n2027-03-29T02:30:00+02:00\n");
  CHECK_THAT(error(2, "mailroom cron '0 24 * * *'"), Contains("hour field"));
  CHECK_THAT(error(2, "mailroom cron @reboot"), Contains("@hourly"));
  CHECK_THAT(error(2, "mailroom cron @daily --from tomorrow"), Contains("--from"));
}

} // namespace
} // namespace mailroom::test
