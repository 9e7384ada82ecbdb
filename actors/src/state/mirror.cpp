#include "state/names.hpp"
#include "state/push_hub.hpp"
#include "state/shared_state.hpp"
#include "state/store_link.hpp"

#include <mailroom/detail/varint.hpp>
#include <mailroom/mirror.hpp>

#include <fmt/format.h>

#include <atomic>

namespace mailroom::detail {

using namespace std::chrono_literals;

class mirror_core {
public:
  mirror_core(std::shared_ptr<store_link> link, std::string space, duration interval)
      : link_{std::move(link)}, space_{std::move(space)}, interval_{interval} {}

  versioned<std::string> get() {
    if (!has_answered_)
      read();
    const auto copy = current();
    return {copy->value, copy->version};
  }

  bool compare_and_set(std::int64_t version, const std::string& value) {
    for (;;) {
      auto stored = read();
      const auto copy = current();
      if (copy->version != version)
        return false;
      const auto now = wall_now().time_since_epoch().count();
      if (write({version + 1, std::max(now, copy->written_at + 1), value}, std::move(stored)))
        return true;
    }
  }

  void mark_stale() { stale_ = true; }

  /// Returns when it is next due.
  instant refresh() {
    if (!stale_.exchange(false) && steady_now() < refresh_at_)
      return refresh_at_;
    try {
      auto stored = read();
      // The store has come back empty, or from a backup.
      if (const auto copy = current(); unpack(stored).written_at < copy->written_at)
        write(*copy, std::move(stored));
      refresh_at_ = steady_now() + interval_;
    } catch (const error&) {
      refresh_at_ = steady_now() + std::min<duration>(interval_, 500ms);
    }
    return refresh_at_;
  }

private:
  /// Versions start again in an empty store, so time tells which of two editions is the newer.
  struct edition {
    std::int64_t version = 0;
    std::int64_t written_at = 0;
    std::optional<std::string> value{};
  };

  static edition unpack(const std::optional<std::string>& stored) {
    if (!stored)
      return {};
    std::string_view rest = *stored;
    const auto version = static_cast<std::int64_t>(take_varint(rest).value_or(0));
    const auto written_at = static_cast<std::int64_t>(take_varint(rest).value_or(0));
    // Nearly any bytes begin with two varints, but few with a likely time.
    const bool is_sound = version > 0 && written_at >= 1LL << 32 && written_at < 1LL << 44;
    return is_sound ? edition{version, written_at, std::string{rest}} : edition{};
  }

  std::shared_ptr<const edition> current() {
    const std::lock_guard lock{mutex_};
    return copy_;
  }

  void adopt(edition seen) {
    const std::lock_guard lock{mutex_};
    if (seen.written_at > copy_->written_at)
      copy_ = std::make_shared<const edition>(std::move(seen));
    has_answered_ = true;
  }

  std::optional<std::string> read() {
    auto stored = link_->run({kv_action::read, space_}).found;
    adopt(unpack(stored));
    return stored;
  }

  bool write(const edition& next, std::optional<std::string> expected) {
    std::string bytes;
    put_varint(bytes, next.version);
    put_varint(bytes, next.written_at);
    const auto written = link_->run({.action = kv_action::write,
                                     .space = space_,
                                     .value = bytes + next.value.value_or(""),
                                     .conditional = true,
                                     .expected = std::move(expected),
                                     .durable = true,
                                     .push = ""});
    adopt(written.applied ? next : unpack(written.found));
    return written.applied;
  }

  const std::shared_ptr<store_link> link_;
  const std::string space_;
  const duration interval_;
  instant refresh_at_{};
  std::atomic<bool> stale_ = false;
  std::atomic<bool> has_answered_ = false;
  std::mutex mutex_;
  std::shared_ptr<const edition> copy_ = std::make_shared<const edition>();
};

versioned<std::string> byte_mirror::get() const {
  return core_->get();
}

bool byte_mirror::compare_and_set(std::int64_t version, const std::string& value) const {
  return core_->compare_and_set(version, value);
}

std::shared_ptr<mirror_core> open_mirror(shared_state& state, std::string_view name) {
  const auto space = state.space("mirror", checked_name("mirror", name));
  auto& site = state.use({"a mirror", "each replica has a value of its own"});
  auto core = state.one<mirror_core>(space, [&] {
    auto made = std::make_shared<mirror_core>(state.entries(site), space,
                                              state.settings.time("mailroom.mirror.refresh"));
    const auto refresh_soon =
        [made, wake = state.look_after([made] { return made->refresh(); })](const auto&) {
          made->mark_stale();
          wake();
        };
    state.pushes(site)->watch(space, {refresh_soon, refresh_soon});
    return made;
  });
  state.await_first_answers(site, space);
  return core;
}

} // namespace mailroom::detail
