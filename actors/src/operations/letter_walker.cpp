#include "operations/letter_walker.hpp"

#include "connections/link.hpp"
#include "operations/figures.hpp"
#include "runtime.hpp"
#include "state/names.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_readings = 32;
constexpr std::ptrdiff_t most_running_tasks = 8;
constexpr std::size_t most_tasks = 100;
constexpr duration reading_abandoned = 5s;
constexpr duration walker_link_closes = 5s;

http_response no_such_task() {
  return http_error(404, "this instance knows of no such task");
}

} // namespace

letter_walker::letter_walker(runtime& owner, const answer_desk& desk,
                             std::function<void()> on_change)
    : owner_{owner}, desk_{desk}, on_change_{std::move(on_change)},
      is_log_{owner.capabilities.retention && owner.capabilities.total_order},
      // So that a number from another replica or an earlier life names nothing here.
      last_task_{std::stoll(random_token(5), nullptr, 16)}, broker_{[this](instant deadline) {
        ++connections_;
        return owner_.connect(deadline);
      }} {}

void letter_walker::start() {
  actor_ = start_console_chore(owner_, "dead-letters", [this] { return step(); });
}

errand letter_walker::read(std::string origin, std::string key, std::unique_ptr<letter_reading> job,
                           std::optional<letter_name> named) {
  const auto now = steady_now();
  const std::lock_guard lock{mutex_};
  const auto from = named ? earliest_position(origin, *named) : 0;
  const auto is_it = [&](const walk& old) { return old.origin == origin && old.key == key; };
  // An answer that was costly is kept for longer.
  drop_readings([&](const walk& old) {
    return is_it(old) && old.ended &&
           now >
               *old.ended + (*old.ended - old.began) * 10 + (old.is_told ? 0s : reading_abandoned);
  });
  auto found = std::ranges::find_if(readings_, [&](const auto& old) { return is_it(*old); });
  if (found == readings_.end()) {
    if (readings_.size() >= most_readings)
      drop_readings([first = readings_.front().get()](const walk& old) { return &old == first; });
    found = readings_.insert(readings_.end(), add({.origin = std::move(origin),
                                                   .job = std::move(job),
                                                   .from = from,
                                                   .key = std::move(key)}));
  }
  readings_.splice(readings_.end(), readings_, found);
  const auto wanted = *found;
  wanted->asked = now;

  return {.answer =
              [this, wanted] {
                const std::lock_guard inner{mutex_};
                wanted->is_told = wanted->ended.has_value();
                if (wanted->failure) {
                  readings_.remove(wanted);
                  std::rethrow_exception(wanted->failure);
                }
                return dynamic_cast<letter_reading&>(*wanted->job)
                    .answer(wanted->ended && !wanted->is_cancelled);
              },
          .is_ready =
              [this, wanted] {
                const std::lock_guard inner{mutex_};
                return wanted->ended.has_value();
              },
          .patience = 200ms};
}

std::int64_t letter_walker::begin_task(action what, const std::string& origin, letter_query query) {
  const std::lock_guard lock{mutex_};
  if (std::ranges::count_if(tasks_, [](const auto& old) { return !old->ended; }) >=
      most_running_tasks)
    throw overloaded{
        fmt::format("{} replays and purges are under way; wait for one", most_running_tasks)};
  if (tasks_.size() >= most_tasks)
    tasks_.erase(std::ranges::find_if(tasks_, [](const auto& old) { return !!old->ended; }));
  std::optional<std::int64_t> from;
  for (const auto& [name, count] : query.named)
    from = std::min(from.value_or(INT64_MAX), earliest_position(origin, name));
  // The task must not wait for the turn of a walk that it will make stale.
  drop_readings([&](const walk& old) { return !is_log_ && old.origin == origin; });
  tasks_.push_back(add({.origin = origin,
                        .job = letter_selection(std::move(query)),
                        .from = from.value_or(0),
                        .what = what,
                        .number = ++last_task_}));
  return last_task_;
}

http_response letter_walker::task(std::int64_t number) {
  const std::lock_guard lock{mutex_};
  const auto found = find_task(number);
  if (!found)
    return no_such_task();
  return json_response({{"done", found->ended.has_value()},
                        {"count", found->removed},
                        {"cancelled", found->is_cancelled},
                        {"error", text_or_null(found->failure ? text_of(found->failure) : "")}});
}

http_response letter_walker::cancel(std::int64_t number) {
  const std::lock_guard lock{mutex_};
  const auto found = find_task(number);
  if (!found)
    return no_such_task();
  found->is_cancelled = found->is_cancelled || !found->ended;
  return json_response({});
}

letter_walker::walk_ptr letter_walker::add(walk added) {
  added_.push_back(std::make_shared<walk>(std::move(added)));
  actor_.wake();
  return added_.back();
}

std::int64_t letter_walker::earliest_position(const std::string& origin,
                                              const letter_name& name) const {
  std::optional<std::int64_t> earliest;
  for (const auto& next : readings_)
    if (const auto seen = next->job->position_of(name);
        seen && is_log_ && next->origin == origin && steady_now() < next->asked + 10min)
      earliest = std::min(earliest.value_or(*seen), *seen);
  return earliest.value_or(0);
}

void letter_walker::drop_readings(const std::function<bool(const walk&)>& unwanted) {
  readings_.remove_if([&](const walk_ptr& old) {
    if (!unwanted(*old))
      return false;
    old->is_cancelled = !old->ended;
    return true;
  });
}

letter_walker::walk_ptr letter_walker::find_task(std::int64_t number) const {
  const auto found = std::ranges::find(tasks_, number, &walk::number);
  return found != tasks_.end() ? *found : nullptr;
}

dead_letter_walk::caller letter_walker::new_caller() {
  return [this, used = std::optional<int>{}](const auto& work) mutable {
    broker_.use(steady_now() + owner_.admin.timeout(), [&](transports::connection& broker) {
      // A queue's positions were good only on the connection that has gone.
      if (!is_log_ && used.value_or(connections_) != connections_)
        throw unavailable{"the connection to the broker was lost; try again"};
      work(broker);
      used = connections_;
    });
  };
}

instant letter_walker::step() {
  const auto now = steady_now();
  {
    const std::lock_guard lock{mutex_};
    for (auto& next : std::exchange(added_, {}))
      passes_.push_back({std::move(next)});
    drop_readings(
        [&](const walk& old) { return !old.ended && now > old.asked + reading_abandoned; });
  }
  if (passes_.empty()) {
    if (now < used_at_ + walker_link_closes)
      return used_at_ + walker_link_closes;
    broker_.close();
    return instant::max();
  }

  // One page a step, so that a request to stop is heard.
  auto going = passes_.begin();
  const auto is_in_the_way = [&](const pass& other) {
    return !is_log_ && other.letters && other.shared->origin == going->shared->origin;
  };
  while (!going->letters && std::ranges::any_of(passes_, is_in_the_way))
    ++going;
  try {
    if (take_page(*going))
      passes_.splice(passes_.end(), passes_, going);
    else
      finish(going, nullptr);
  } catch (const std::exception&) {
    finish(going, std::current_exception());
  }
  return used_at_ = steady_now();
}

bool letter_walker::take_page(pass& going) {
  auto& shared = *going.shared;
  std::unique_lock lock{mutex_};
  const bool is_over = shared.is_cancelled || shared.job->has_all();
  lock.unlock();
  if (!going.letters && is_over)
    return false;
  if (!going.letters)
    going.letters = std::make_unique<dead_letter_walk>(new_caller(), shared.origin,
                                                       dead_letters_of(shared.origin), shared.from);
  auto page = is_over ? stored_messages{} : going.letters->next_page();
  if (page.empty()) {
    going.letters->require_none_left();
    return false;
  }

  stored_messages taken;
  for (auto& next : page) {
    const auto shown = as_shown(next.body, owner_.checks.payload_size());
    const std::lock_guard visiting{mutex_};
    if (shared.job->visit(next.position, shown))
      taken.push_back(std::move(next));
  }
  if (taken.empty())
    return true;
  if (shared.what == action::replay)
    going.letters->replay(std::move(taken));
  else
    going.letters->purge(taken);
  lock.lock();
  shared.removed = going.letters->removed();
  return true;
}

void letter_walker::finish(std::list<pass>::iterator going, const std::exception_ptr& failure) {
  const auto shared = going->shared;
  passes_.erase(going);
  std::unique_lock lock{mutex_};
  shared->ended = steady_now();
  shared->failure = failure;
  if (shared->what != action::none) {
    shared->job.reset();
    drop_readings([&](const walk& old) { return old.origin == shared->origin; });
  }
  lock.unlock();
  desk_.waker()();
  if (shared->what == action::none)
    return;
  log::info(fmt::format("the console has {} {} dead letters of '{}'",
                        shared->what == action::replay ? "replayed" : "purged", shared->removed,
                        shared->origin));
  on_change_();
}

} // namespace mailroom::detail
