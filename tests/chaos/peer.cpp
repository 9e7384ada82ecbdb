// The processes of a fault campaign. campaign/history.py describes what they record.
//
//   chaos_peer ROLE NAME HISTORY [ordered] [delays] [deduplicated] [ack-early] [--SETTING=VALUE...]
//
//   prepare   makes the groups and the table
//   produce   sends every kind of message until SIGTERM
//   work      listens, and competes for a lock, a rate limit and a schedule, until SIGTERM
//   probe     ends once it has used the broker, the database and the store
//   audit     records the dead letters and the table

#include <mailroom/descriptor.hpp>
#include <mailroom/mailroom.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <thread>

namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr std::array<std::pair<const char*, const char*>, 5> groups{{{"work", "single"},
                                                                     {"work", "batch"},
                                                                     {"keyed", "ordered"},
                                                                     {"payments", "ledger"},
                                                                     {"receipts", "filing"}}};

/// The clock that every process of the host shares.
std::int64_t microseconds() {
  return std::chrono::steady_clock::now().time_since_epoch() / 1us;
}

int below(int bound) {
  thread_local std::minstd_rand random{std::random_device{}()};
  return std::uniform_int_distribution{0, bound - 1}(random);
}

void rest(milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, time, [] { return false; });
}

/// A payload is its name, what its handler is to do, and filling.
struct letter {
  explicit letter(std::string_view bytes) : payload{bytes} {
    std::istringstream{payload} >> name >> kind;
  }

  std::size_t digest() const { return std::hash<std::string>{}(payload); }

  std::string payload;
  std::string name = "?";
  std::string kind;
};

struct rollback {};

class peer {
public:
  peer(int argc, char** argv)
      : app_{argc, argv}, name_{argv[2]}, words_{argv + 4, argv + argc},
        history_{::open(argv[3], O_WRONLY | O_APPEND | O_CREAT, 0644)} {}

  int prepare() {
    app_.transaction([](mailroom::transaction& tx) {
      tx.execute("CREATE TABLE IF NOT EXISTS commits (name VARCHAR(80), cause VARCHAR(80))");
    });
    for (const auto& [destination, group] : groups)
      app_.declare(destination, {.group = group});
    return 0;
  }

  int produce() {
    const auto plain = repeat(hurried(150ms), [this](auto&) { send_work(); });
    const auto paying = repeat(hurried(400ms), [this](auto&) { send_payment(); });
    const auto saving = repeat(hurried(400ms), [this](auto&) { send_in_transaction(); });
    const auto keyed =
        has("ordered") ? repeat(hurried(150ms), [this](auto&) { send_keyed(); }) : std::jthread{};
    return app_.run();
  }

  int work() {
    listen_to_work();
    if (has("ordered"))
      app_.listen("keyed",
                  {.group = "ordered",
                   .concurrency = 3,
                   .ordered = true,
                   .deduplicate = has("deduplicated")},
                  handler("ordered"));
    app_.listen("payments", {.group = "ledger", .concurrency = 2, .deduplicate = true},
                [this](std::string_view payload, mailroom::delivery& delivery) {
                  book(letter{payload}, delivery);
                });
    app_.listen("receipts", {.group = "filing", .deduplicate = true}, handler("filing"));
    app_.schedule("tick", {.every = 500ms}, [this](const mailroom::firing& due) {
      record("fired", due.time.time_since_epoch().count());
    });
    const auto limiter = app_.rate_limiter("limit", {.rate = "5/2s"});
    const auto limited = repeat(400ms, [&](auto&) {
      const auto asked = microseconds();
      if (const auto decision = limiter.check("all"); !decision.degraded)
        record(decision ? "allowed" : "denied", asked);
    });
    const auto locking = repeat(300ms, [this](auto& stop) { hold_lock(stop); });
    const int status = app_.run();
    finish_late("");
    return status;
  }

  int probe() {
    app_.listen("probe", {.group = "probe"}, [this](std::string_view from) {
      if (from == name_)
        app_.request_stop();
    });
    app_.declare("probe", {.group = "probe"});
    app_.transaction([](mailroom::transaction& tx) { tx.query("SELECT count(*) FROM commits"); });
    (void)app_.lock(name_).try_acquire();
    app_.send("probe", name_);
    return app_.run();
  }

  int audit() {
    record("audit");
    for (const auto& row : app_.transaction(
             [](mailroom::transaction& tx) { return tx.query("SELECT name, cause FROM commits"); }))
      record("row", row.get<std::string>(0), row.get<std::string>(1));
    for (const auto* destination : {"work", "keyed", "payments", "receipts"})
      app_.dead_letters(destination).for_each({}, [this](const mailroom::message& dead) {
        const letter found{dead.payload()};
        record("dead", dead.header(mailroom::group_header).value_or("?"), found.name,
               found.digest());
      });
    return 0;
  }

private:
  bool has(const std::string& word) const { return words_.contains(word); }

  milliseconds hurried(milliseconds time) const {
    return std::chrono::round<milliseconds>(time / traffic_);
  }

  /// One write, which kill -9 cannot take back. If it cuts the write short, the full stop is
  /// missing, and the next record still begins a line.
  template <class... Fields>
  void record(const Fields&... fields) const {
    std::ostringstream line;
    line << '\n' << microseconds() << ' ' << name_;
    ((line << ' ' << fields), ...) << " .";
    const auto text = line.str();
    if (::write(history_.get(), text.data(), text.size()) != std::ssize(text))
      std::abort();
  }

  /// An outage is the only failure that a step may meet. Any other ends the process.
  static std::jthread repeat(milliseconds pace, std::function<void(const std::stop_token&)> step) {
    return std::jthread{[pace, step = std::move(step)](const std::stop_token& stop) {
      for (; !stop.stop_requested(); rest(pace * below(200) / 100, stop)) {
        try {
          step(stop);
        } catch (const mailroom::unavailable&) {
          continue;
        }
      }
    }};
  }

  letter compose(const char* destination, const std::string& kind, const std::string& key = "-") {
    std::string filling(below(50) == 0 ? 70'000 : below(200), ' ');
    std::ranges::generate(filling, [] { return static_cast<char>('a' + below(26)); });
    letter made{name_ + "-" + std::to_string(++composed_) + " " + kind + " " + filling};
    record("sending", made.name, destination, kind, key, made.digest());
    return made;
  }

  static const char* any_kind() {
    const int draw = below(12);
    return draw == 0 ? "rejected" : draw == 1 ? "failing" : "plain";
  }

  void send_work() {
    if (below(8) == 0)
      return send_batch();
    const bool delayed = has("delays") && below(6) == 0;
    const auto next = compose("work", delayed ? "delayed" : any_kind());
    app_.send("work", next.payload, {.delay = milliseconds{delayed ? 1 + below(1000) : 0}});
    record("confirmed", next.name);
  }

  void send_batch() {
    std::vector<std::string> payloads(2 + below(6));
    std::ranges::generate(payloads, [this] { return compose("work", "batched").payload; });
    app_.send_batch("work", payloads);
    for (const auto& payload : payloads)
      record("confirmed", letter{payload}.name);
  }

  void send_keyed() {
    const auto key = name_ + "/" + std::to_string(below(3));
    const auto next = compose("keyed", any_kind(), key);
    app_.send("keyed", next.payload, {.key = key});
    record("confirmed", next.name);
  }

  void send_payment() {
    const auto next = compose("payments", below(6) == 0 ? "failing" : "plain");
    for (int copies = 1 + below(2); copies > 0; --copies) {
      app_.send("payments", next.payload, {.id = next.name});
      record("confirmed", next.name);
    }
  }

  void send_in_transaction() {
    const bool keyed = has("ordered") && below(2) == 0;
    const auto* destination = keyed ? "keyed" : "work";
    const auto key = keyed ? name_ + "/saved" : "-";
    const auto next = compose(destination, below(3) == 0 ? "undone" : "saved", key);
    try {
      app_.transaction([&](mailroom::transaction& tx) {
        tx.execute("INSERT INTO commits VALUES (?, '-')", next.name);
        tx.send(destination, next.payload, {.key = keyed ? key : ""});
        std::this_thread::sleep_for(hurried(milliseconds{below(20)}));
        if (next.kind == "undone")
          throw rollback{};
      });
      record("confirmed", next.name);
    } catch (const rollback&) {
      record("undone", next.name);
    }
  }

  /// Takes long enough for faults to find work in hand.
  void attempt(const char* group, const letter& given, int number) const {
    record("began", group, given.name, given.digest());
    std::this_thread::sleep_for(hurried(milliseconds{below(40) == 0 ? below(600) : below(30)}));
    if (given.kind == "rejected") {
      record("rejected", group, given.name);
      throw mailroom::reject{"as asked"};
    }
    if (given.kind == "failing" && number == 1)
      throw std::runtime_error{"as asked"};
  }

  std::function<void(std::string_view, mailroom::delivery&)> handler(const char* group) {
    return [this, group](std::string_view payload, mailroom::delivery& delivery) {
      const letter given{payload};
      attempt(group, given, delivery.attempt());
      if (has("ack-early") && group == std::string_view{"single"})
        finish_late(given.name);
      else
        record("handled", group, given.name);
    };
  }

  /// The mistake that the checker must catch: the work is done after its handler has returned.
  void finish_late(std::string name) {
    const std::lock_guard lock{mutex_};
    if (const auto earlier = std::exchange(unfinished_, std::move(name)); !earlier.empty())
      record("handled", "single", earlier);
  }

  void listen_to_work() {
    app_.listen("work", {.group = "single", .concurrency = 3}, handler("single"));
    app_.listen_batch("work", {.group = "batch", .concurrency = 2, .batch_size = 8},
                      [this](mailroom::batch<std::string>& all) {
                        for (std::size_t index = 0; index < all.size(); ++index) {
                          const letter given{all[index]};
                          try {
                            attempt("batch", given, all.attempt(index));
                            record("handled", "batch", given.name);
                          } catch (const std::runtime_error&) {
                            all.fail(index, std::current_exception());
                          }
                        }
                      });
  }

  /// A failing payment fails after it has written and sent, and neither may stay.
  void book(const letter& payment, mailroom::delivery& delivery) {
    attempt("ledger", payment, 0);
    const auto receipt = compose("receipts", "saved");
    auto& tx = delivery.transaction();
    tx.execute("INSERT INTO commits VALUES (?, ?)", receipt.name, payment.name);
    tx.send("receipts", receipt.payload);
    std::this_thread::sleep_for(hurried(milliseconds{below(20)}));
    if (payment.kind == "failing" && delivery.attempt() == 1)
      throw std::runtime_error{"as asked"};
  }

  void hold_lock(const std::stop_token& stop) {
    const auto taken = app_.lock("lock").try_acquire(0ms, stop);
    // Some holds outlast a lease, and so rest on its renewal.
    for (int looks = below(8) == 0 ? 50 : 5; taken && looks > 0 && !stop.stop_requested();
         --looks) {
      const auto asked = microseconds();
      if (!taken->held())
        return;
      record("holding", taken->fence(), asked);
      rest(100ms, stop);
    }
  }

  mailroom::app app_;
  std::string name_;
  std::set<std::string> words_;
  mailroom::descriptor history_;
  double traffic_ = std::stod(app_.settings().find("chaos.traffic").value());
  std::atomic<int> composed_ = 0;
  std::mutex mutex_;
  std::string unfinished_;
};

} // namespace

int main(int argc, char** argv) try {
  const std::map<std::string_view, int (peer::*)()> roles{{"prepare", &peer::prepare},
                                                          {"produce", &peer::produce},
                                                          {"work", &peer::work},
                                                          {"probe", &peer::probe},
                                                          {"audit", &peer::audit}};
  if (argc < 4 || !roles.contains(argv[1]))
    throw std::invalid_argument{"scripts/chaos runs this program"};
  peer self{argc, argv};
  // A handler that outlasted the shutdown may still be using it.
  std::_Exit((self.*roles.at(argv[1]))());
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}
