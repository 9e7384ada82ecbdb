// Runs under with-clocks.

#include "cli/terminal.hpp"
#include "support/recorder.hpp"

#include <mailroom/mailroom.hpp>

#include <csignal>
#include <future>
#include <list>

namespace mailroom::test {
namespace {

using namespace std::chrono_literals;

void set_clock(const std::string& whose, const std::string& offset) {
  const char* const folder = std::getenv("CLOCKS");
  REQUIRE(folder != nullptr);
  const auto file = std::filesystem::path{folder} / whose;
  // Every reading of the clock reads the file, so it changes in one step.
  const auto next = file.string() + ".next";
  std::ofstream{next} << offset << '\n';
  std::filesystem::permissions(next, std::filesystem::perms{0644});
  std::filesystem::rename(next, file);
}

/// Has one of everything under way that goes by a clock. Names start with `tag`.
class timed_work {
public:
  timed_work(const std::string& url, std::string tag)
      : tag_{std::move(tag)}, settings_{{"mailroom.messaging.url", url},
                                        {"mailroom.kv.url", url},
                                        {"mailroom.kv.namespace", tag_},
                                        {"mailroom.messaging.group", "all"},
                                        {"mailroom.messaging.lease", "5s"},
                                        {"mailroom.messaging.db.poll", "100ms"},
                                        {"mailroom.messaging.retention.time", "1m"},
                                        {"mailroom.limiter.timeout", "30s"},
                                        {"mailroom.session.timeout", "12h"}} {
    if (!url.starts_with("memory:"))
      leave_a_dead_holder(url);
    else
      events_.add("orphan");
    for (auto* each : {&app_, &peer_}) {
      each->listen(tag_ + "slow", [this](const std::string&, delivery& current) {
        events_.add("slow");
        released_.wait_for(2 * deadline);
        events_.add(current.stop_token().stop_requested() ? "interrupted" : "finished");
      });
      each->listen(tag_ + "quick", [this](const std::string& text) {
        if (text == "retried" && count("failed") == 0) {
          events_.add("failed");
          throw retry_after{3s};
        }
        events_.add(text);
      });
    }
    app_.schedule("shared", {.every = 300ms}, [this] { events_.add("shared"); });
    app_.schedule("own", {.every = 300ms, .on_every_replica = true},
                  [this] { events_.add("own"); });
    app_.start();
    peer_.start();
    app_.send(tag_ + "unread", "unread");
    app_.send(tag_ + "slow", "");
    app_.send(tag_ + "quick", "retried");
    app_.send(tag_ + "quick", "delayed", {.delay = 3s});
    app_.send(tag_ + "quick", "lasting", {.delay = 3s, .expires = 12h});
    session_ = app_.sessions().create("ada").id();
    fence_ = app_.lock("door").try_acquire().value().fence();
    REQUIRE(limiter_.check("ada"));
    for (const auto* event : {"slow", "failed"})
      events_.wait_for(event);
    // By the next firing but one, the retry and the delays are with the broker.
    await_more("shared", 3);
  }

  void check_all_goes_on() {
    // Long enough for a peer to have taken a lapsed lease.
    await_more("own", 4);
    await_more("shared", 2);
    for (const auto* event : {"retried", "delayed", "lasting", "orphan"})
      events_.wait_for(event);
    release_.set_value();
    events_.wait_for("finished");
    CHECK(count("slow") == 1);

    CHECK(app_.sessions().find(session_));
    CHECK(app_.lock("door").try_acquire(deadline).value().fence() > fence_);
    const auto again = limiter_.check("ada");
    CHECK((again || again.retry_after <= 2s));
    app_.listen(tag_ + "unread", [this](const std::string& text) { events_.add(text); });
    events_.wait_for("unread");
  }

  ~timed_work() { release_ = {}; }

private:
  std::ptrdiff_t count(const std::string& event) const {
    return std::ranges::count(events_.items(), event);
  }

  void await_more(const std::string& event, int more) const {
    events_.wait_until(
        [&, enough = count(event) + more](const std::vector<std::string>& items) {
          return std::ranges::count(items, event) >= enough;
        },
        "more of " + event);
  }

  void leave_a_dead_holder(const std::string& url) {
    app_.send(tag_ + "quick", "orphan");
    const terminal shell;
    process holder{shell.script("exec mailroom work " + tag_ + "quick --group all --url '" + url +
                                "' --set mailroom.messaging.lease=5s -- "
                                "sh -c 'echo holding >&2; sleep 60'")};
    holder.wait_for_error("holding");
    holder.signal(SIGKILL);
    holder.wait();
  }

  std::string tag_;
  settings settings_;
  recorder<> events_;
  std::promise<void> release_;
  std::shared_future<void> released_ = release_.get_future();
  std::string session_;
  std::int64_t fence_ = 0;
  app app_{settings_};
  app peer_{settings_};
  rate_limiter limiter_ = app_.rate_limiter("logins", {.rate = "1/2s"});
};

void jump_under(const std::vector<std::string>& urls, const std::string& whose,
                const std::string& offset) {
  INFO("the " << whose << "'s clock is set to " << offset);
  static int round = 0;
  std::list<timed_work> all;
  for (const auto& url : urls)
    all.emplace_back(url, "round" + std::to_string(++round));
  set_clock(whose, offset);
  for (auto& each : all)
    each.check_all_goes_on();
}

} // namespace

TEST_CASE("work goes on, once, when the host's clock jumps", "[host]") {
  const scratch folder;
  const std::vector<std::string> urls{"memory:clock", "sqlite:" + folder / "clock.db"};
  jump_under(urls, "host", "+3h");
  jump_under(urls, "host", "+0");
}

TEST_CASE("work goes on, once, when the server's clock or the client's jumps", "[server]") {
  const char* const url = std::getenv("MAILROOM_MESSAGING_URL");
  REQUIRE(url != nullptr);
  // A delay is counted from the sender's clock, which is therefore never the one ahead at a send.
  jump_under({url}, "server", "+3h");
  jump_under({url}, "host", "+3h");
  jump_under({url}, "host", "+0");
  jump_under({url}, "server", "+0");
}

} // namespace mailroom::test
