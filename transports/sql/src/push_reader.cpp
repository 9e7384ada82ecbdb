#include "kv.hpp"
#include "schema.hpp"

#include <mailroom/log.hpp>

#include <utility>

namespace mailroom::sql {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t rows_a_read = 256;
// A link that is silent for this long may be hiding pushes.
constexpr duration patience = 2s;

/// Follows `mailroom_pushes` on a thread and a session of its own.
class push_reader final : public transports::push_listener {
public:
  push_reader(std::shared_ptr<store> shared, transports::push_handlers handlers)
      : store_{std::move(shared)}, handlers_{std::move(handlers)},
        thread_{[this](const std::stop_token& stop) { run(stop); }} {}

  void add(const std::string& space) override {
    {
      const std::lock_guard lock{mutex_};
      to_begin_.insert(space);
    }
    wake();
  }

  void remove(const std::string& space) override {
    const std::lock_guard lock{mutex_};
    to_begin_.erase(space);
    heard_.erase(space);
  }

private:
  void wake() {
    const std::lock_guard lock{mutex_};
    woken_ = true;
    changed_.notify_one();
  }

  void rest(const std::stop_token& stop, duration time) {
    std::unique_lock lock{mutex_};
    changed_.wait_for(lock, stop, time, [this] { return std::exchange(woken_, false); });
  }

  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::unique_ptr<session> link;
      try {
        link = store_->engine->open(
            steady_now() + store_->timeout, [this](const std::string&) { wake(); }, purpose::ours);
        follow(*link, stop);
      } catch (const std::exception& failure) {
        // The store's own link reports the outage.
        log::debug(failure.what());
      }
      lose();
      link.reset();
      rest(stop, 500ms);
    }
  }

  void lose() {
    {
      const std::lock_guard lock{mutex_};
      to_begin_.merge(heard_);
    }
    handlers_.lost();
  }

  bool hears(std::string_view space) {
    const std::lock_guard lock{mutex_};
    return heard_.contains(space);
  }

  void follow(session& link, const std::stop_token& stop) {
    migrate(link, *store_->engine);
    // An engine may let only a session that has written watch.
    link.begin(access::write);
    position_ = last_push(link);
    link.commit();
    for (auto busy_at = steady_now(); !stop.stop_requested();) {
      link.set_deadline(steady_now() + patience);
      link.begin(access::read);
      const bool is_told = link.watch(pushes_announcement);
      const auto count = read(link);
      link.commit();
      if (count == rows_a_read)
        continue;
      begin_hearing();
      if (count > 0)
        busy_at = steady_now();
      rest(stop, is_told ? 500ms : steady_now() - busy_at < 1s ? 10ms : 100ms);
    }
  }

  std::int64_t read(session& link) {
    std::int64_t count = 0;
    const auto last = last_push(link);
    if (last == position_)
      return 0;
    const auto skip_to = [this](std::int64_t position) {
      // Some expired unread, or the database has been restored.
      if (std::exchange(position_, position) != position)
        lose();
    };
    link.run("SELECT id, channel, payload FROM mailroom_pushes WHERE id > ? ORDER BY id LIMIT ?",
             {position_, rows_a_read}, [&](const row& found) {
               skip_to(found.integer(0) - 1);
               ++position_;
               ++count;
               if (hears(found.bytes(1)))
                 handlers_.heard(found.bytes(1), found.bytes(2));
             });
    if (count < rows_a_read)
      skip_to(last);
    return count;
  }

  void begin_hearing() {
    const std::lock_guard lock{mutex_};
    for (const auto& space : to_begin_)
      handlers_.began(space);
    heard_.merge(to_begin_);
  }

  std::shared_ptr<store> store_;
  transports::push_handlers handlers_;
  std::int64_t position_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::set<std::string, std::less<>> to_begin_;
  std::set<std::string, std::less<>> heard_;
  bool woken_ = false;
  std::jthread thread_;
};

} // namespace

std::unique_ptr<transports::push_listener> read_pushes(std::shared_ptr<store> shared,
                                                       transports::push_handlers handlers) {
  return std::make_unique<push_reader>(std::move(shared), std::move(handlers));
}

} // namespace mailroom::sql
