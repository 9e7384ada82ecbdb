#include "cli/terminal.hpp"

#include <array>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

using namespace mailroom::test;
using Catch::Contains;

namespace {

/// Has the dead letters 1, 2 and 3, in each of the groups `a` and `b`.
struct after_failures : terminal {
  after_failures() {
    out("for id in 1 2 3; do mailroom send q body$id --id $id; done; for group in a b; do "
        "mailroom work q --group $group --idle 50ms -- sh -c 'echo broken >&2; exit 65'; done");
  }
};

class pseudo_terminal {
public:
  pseudo_terminal() {
    REQUIRE(::unlockpt(screen_) == 0);
    // Held open, so that the screen does not hang up between commands.
    line_ = ::open(path().c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC);
  }
  pseudo_terminal(const pseudo_terminal&) = delete;
  pseudo_terminal& operator=(const pseudo_terminal&) = delete;
  ~pseudo_terminal() {
    ::close(line_);
    ::close(screen_);
  }

  std::string path() const { return ::ptsname(screen_); }

  bool shows(const std::string& text) {
    pollfd watched{.fd = screen_, .events = POLLIN};
    std::array<char, 256> bytes{};
    while (shown_.find(text) == std::string::npos) {
      if (::poll(&watched, 1, static_cast<int>(deadline.count())) != 1)
        return false;
      shown_.append(bytes.data(), ::read(screen_, bytes.data(), bytes.size()));
    }
    return true;
  }

private:
  int screen_ = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  int line_ = -1;
  std::string shown_;
};

} // namespace

TEST_CASE_METHOD(terminal, "declare starts a group where --from says") {
  const auto [from, ready] = GENERATE(table<std::string, std::string>({
      {"", "2"},
      {"--from earliest", "2"},
      {"--from latest", "0"},
      {"--from 2000-01-01t00:00:00z", "2"},
      {"--from \"$between\"", "1"},
  }));
  out("mailroom send q old; between=$(TZ=UTC+03:30 date --rfc-3339=ns -d '+0.001 sec'); "
      "sleep 0.002; mailroom send q new; mailroom declare q " +
      from);
  CHECK_THAT(out("mailroom status --json"), Contains(R"("name":"mailroom","ready":)" + ready));
}

TEST_CASE_METHOD(terminal, "forget drops a group, and fails if there is none") {
  out("mailroom declare q --group audit; mailroom forget q --group audit");
  CHECK_THAT(out("mailroom status --json"), !Contains("audit"));
  CHECK_THAT(error(1, "mailroom forget q --group audit"), Contains("'q' has no group 'audit'"));
}

TEST_CASE_METHOD(terminal, "status shows each destination and group") {
  const std::string unsent = R"("outbox":{"depth":0,"oldest_ms":0},"spool":null})"
                             "\n";
  CHECK(out("mailroom status --json") == R"({"destinations":[],)" + unsent);
  out("mailroom send lonely x; mailroom send q x; mailroom declare q --group late --from latest");
  CHECK(out("mailroom status --json") ==
        R"({"destinations":[{"name":"lonely","kept":1,"dead":0,"groups":[]},)"
        R"({"name":"q","kept":1,"dead":0,"groups":[{"name":"late","ready":0,"in_flight":0,)"
        R"("waiting":0,"oldest_ms":0,"expired":0,"lost":null,"paused":false}]}],)" +
            unsent);
  CHECK(out("mailroom status") ==
        "DESTINATION  KEPT  DEAD  GROUP  READY  IN FLIGHT  WAITING  EXPIRED  OLDEST\n"
        "lonely       1     0     -\n"
        "q            1     0     late   0      0          0        0        -\n");
}

TEST_CASE_METHOD(after_failures, "dlq list shows the dead letters that match") {
  CHECK(lines_of(out("mailroom dlq list q --json")).size() == 6);
  CHECK(out("mailroom dlq list q --group b --id 2") ==
        "ID  GROUP  PAYLOAD  ERROR\n"
        "2   b      body2    exit status 65: broken\n");
  for (const std::string action : {"list", "replay", "purge"})
    CHECK_THAT(error(1, "mailroom dlq " + action + " q --id 4"), Contains("the id '4'"));
}

TEST_CASE_METHOD(after_failures, "dlq replay and purge act on those that match, and count them") {
  CHECK(out("mailroom dlq purge q --group a --id 2") == "1\n");
  CHECK(out("mailroom dlq replay q --group a --json") == "{\"replayed\":2}\n");
  CHECK(out("mailroom listen q --group a --count 2") == "body1\nbody3\n");
  CHECK(out("mailroom listen q --group b --idle 50ms").empty());
  CHECK(out("mailroom dlq purge q") == "3\n");
  CHECK(out("mailroom dlq replay q") == "0\n");
}

TEST_CASE_METHOD(terminal, "a table carries no control character from a message") {
  out("mailroom send q --id 1", "\x1b[2J\u009b\xff\nline" + std::string(100, 'x'));
  out(R"(mailroom work q --idle 50ms -- sh -c 'printf "a\033b" >&2; exit 65')");
  CHECK(lines_of(out("mailroom dlq list q")).at(1) ==
        "1   mailroom   [2J \ufffd line" + std::string(21, 'x') + "...  exit status 65: a b");
}

TEST_CASE_METHOD(after_failures, "progress is shown on a terminal, and nowhere else") {
  pseudo_terminal screen;
  auto slow = script("mailroom send other --lines 2>" + screen.path());
  slow.open_input = true;
  process sender{slow};
  sender.write("a\nb\n");
  CHECK(screen.shows("sent: 2"));

  CHECK(out("mailroom dlq replay q --group a 2>" + screen.path()) == "3\n");
  CHECK(screen.shows("replayed: 3\r\x1b[K"));
  CHECK(run("seq 3 | mailroom send other --lines; mailroom dlq replay q").err.empty());
}

TEST_CASE_METHOD(terminal, "status shows the spool, even while the broker is down") {
  folder.write("application.properties", "mailroom.messaging.url=sqlite:later/broker.db\n"
                                         "mailroom.messaging.spool=spool.db\n");
  out("seq 3 | mailroom send q --lines");
  const auto plain = run("mailroom status");
  CHECK(plain.status == 1);
  CHECK_THAT(plain.out, Catch::StartsWith("spool: 3 unsent, oldest "));
  CHECK_THAT(run("mailroom status --json").out,
             Contains(R"("destinations":null,"outbox":null,"spool":{"depth":3,"oldest_ms":)"));
  out("mkdir later");
  CHECK(take(3) == "1\n2\n3\n");
}

TEST_CASE_METHOD(terminal, "status shows the broker, even while the database is down") {
  out("mailroom send q x --url sqlite:broker.db");
  const auto result =
      run("mailroom status --url sqlite:broker.db --set mailroom.db.url=sqlite:later/shop.db");
  CHECK_THAT(result.out, Contains("q  "));
  CHECK_THAT(result.err, Contains("outbox") && Contains("shop.db"));
}
