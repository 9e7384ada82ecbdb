#include "state/store_link.hpp"

#include "connections/link.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom::detail {

using namespace std::chrono_literals;

// Also how soon an idle link finds out that it is broken.
constexpr duration tidy_interval = 1s;

/// Its first caller waits for it, and then wakes the others with one system call. So the actor is
/// free to send the next batch, and the others need no timer each.
struct store_link::batch {
  struct absentee {
    std::size_t index;
    late_handler hears;
  };

  std::vector<kv_operation> operations;
  std::promise<void> promise;
  std::future<void> done = promise.get_future();
  std::exception_ptr failure;
  std::future<void> first_has_left;
  instant first_leaves_by;
  // Under the link's mutex.
  std::vector<absentee> absentees;
  bool is_over = false;
};

store_link::store_link(setup given) : setup_{std::move(given)} {}

store_link::~store_link() = default;

void store_link::start(supervision_tree& tree, const std::string& id) {
  link_ = std::make_unique<link<transports::kv_link>>(
      tree.find("connections/" + id),
      [store = setup_.store](instant deadline) { return store->kv()->open_kv(deadline); });
  actor_ = start_chore(tree, {"connections", id, setup_.timeout + 1s,
                              [self = shared_from_this()] { return self->serve(); }});
}

void store_link::await_first_answer() {
  std::unique_lock lock{mutex_};
  answered_.wait_until(lock, first_answer_by_,
                       [this] { return has_tried_ || is_locked_by_caller(); });
}

void store_link::close() {
  needs_check_ = false;
  const std::lock_guard lock{mutex_};
  closed_ = true;
  outage_ = std::make_exception_ptr(
      unavailable{"the app has been destroyed; keep it as long as its shared state is used"});
}

void store_link::prepare(kv_operation& operation) const {
  auto size = operation.key.size() + (operation.value ? operation.value->size() : 0) +
              (operation.push ? operation.push->size() : 0);
  for (const auto& counter : operation.counters)
    size += counter.key.size();
  if (size > setup_.largest)
    throw usage_error{fmt::format("a key and its value have {} bytes, over mailroom.limits.payload "
                                  "({}); share less, or raise the limit",
                                  size, setup_.largest)};
  if (operation.push)
    operation.push->insert(0, setup_.sender);
}

std::exception_ptr store_link::timed_out(duration within) const {
  return std::make_exception_ptr(unavailable{
      fmt::format("the store '{}' did not answer within {}; check that it is running and can be "
                  "reached",
                  setup_.name, format_duration(within))});
}

std::exception_ptr store_link::try_run(std::span<kv_operation> operations, duration within,
                                       const late_handler& late) {
  if (is_locked_by_caller())
    throw usage_error{"shared state is kept in the SQLite file that this thread's transaction has "
                      "locked; use it before or after the transaction, or set mailroom.kv.url to "
                      "another store"};
  if (needs_check_) {
    setup_.self_check();
    needs_check_ = false;
  }
  for (auto& next : operations)
    prepare(next);

  const auto now = steady_now();
  std::unique_lock lock{mutex_};
  if (outage_)
    return outage_;
  if (silent_since_ && now - *silent_since_ > within)
    return timed_out(within);
  const auto deadline = now + within;
  std::optional<std::promise<void>> leaving;
  if (!gathering_) {
    gathering_ = std::make_shared<batch>();
    gathering_->first_has_left = leaving.emplace().get_future();
    gathering_->first_leaves_by = deadline;
  }
  const auto ours = gathering_;
  const auto first = ours->operations.size();
  std::ranges::move(operations, std::back_inserter(ours->operations));
  const bool must_wake = !std::exchange(is_awake_, true);
  lock.unlock();
  if (must_wake)
    actor_.wake();

  if (!leaving && ours->first_leaves_by <= deadline)
    ours->first_has_left.wait();
  const bool is_done = ours->done.wait_until(deadline) == std::future_status::ready;
  if (leaving)
    leaving->set_value();
  if (!is_done) {
    lock.lock();
    if (!ours->is_over) {
      for (auto index = first; index < first + operations.size(); ++index) {
        if (ours == gathering_)
          ours->operations[index] = {};
        else if (late)
          ours->absentees.push_back({index, late});
      }
      return timed_out(within);
    }
  }
  if (!ours->failure)
    std::ranges::move(std::span{ours->operations}.subspan(first, operations.size()),
                      operations.begin());
  return ours->failure;
}

kv_operation store_link::run(kv_operation operation, std::optional<duration> within) {
  if (const auto failure = try_run({&operation, 1}, within.value_or(setup_.timeout)))
    std::rethrow_exception(failure);
  return operation;
}

instant store_link::serve() {
  // A turn is short, so that a request to stop is heard.
  for (const auto turn_ends = steady_now() + 50ms; steady_now() < turn_ends;) {
    if (steady_now() >= tidy_at_)
      tidy();
    std::unique_lock lock{mutex_};
    const auto gathered = std::exchange(gathering_, nullptr);
    is_awake_ = gathered != nullptr;
    if (!gathered)
      return tidy_at_;
    gathered->failure = outage_;
    lock.unlock();
    send(*gathered);
  }
  return steady_now();
}

void store_link::send(batch& gathered) {
  if (!gathered.failure)
    gathered.failure = use([&](transports::kv_link& store) { store.run(gathered.operations); });
  {
    const std::lock_guard lock{mutex_};
    gathered.is_over = true;
  }
  gathered.promise.set_value();
  if (!gathered.failure)
    for (const auto& [index, hears] : gathered.absentees)
      hears(gathered.operations[index]);
}

void store_link::tidy() {
  bool more = false;
  if (!use([&](transports::kv_link& store) { more = store.tidy(); }))
    tidy_at_ = steady_now() + (more ? 5ms : tidy_interval);
}

std::exception_ptr store_link::use(const std::function<void(transports::kv_link&)>& work) {
  const auto began = steady_now();
  std::unique_lock lock{mutex_};
  if (closed_) {
    tidy_at_ = instant::max();
    return outage_;
  }
  silent_since_ = silent_since_.value_or(began);
  lock.unlock();

  auto failure = link_->use(began + setup_.timeout, work);

  lock.lock();
  // One failure may be a connection that had gone stale, so callers wait for a new one.
  failures_ = failure ? failures_ + 1 : 0;
  const bool is_down = failure && (failures_ > 1 || !has_tried_);
  if (!closed_)
    outage_ = is_down ? failure : nullptr;
  if (failures_ == 2)
    log::outage("the shared store is down: " + text_of(failure));
  if (failure)
    tidy_at_ = is_down ? link_->retry_at() : instant{};
  else
    silent_since_.reset();
  if (!std::exchange(has_tried_, true))
    answered_.notify_all();
  return failure;
}

} // namespace mailroom::detail
