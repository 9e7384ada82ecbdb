#include "state/push_hub.hpp"

namespace mailroom::detail {

void push_hub::watch(const std::string& space, watcher added) {
  const std::lock_guard opening{listener_mutex_};
  {
    const std::lock_guard lock{mutex_};
    if (closed_ ||
        !spaces_.emplace(space, watched{std::move(added), steady_now() + timeout_}).second)
      return;
  }
  if (!listener_)
    listener_ = store_->kv()->listen_to_pushes({
        .heard = [this](std::string_view from, std::string_view payload) { heard(from, payload); },
        .began =
            [this](std::string_view name) {
              const std::lock_guard lock{mutex_};
              if (const auto found = spaces_.find(name); found != spaces_.end())
                changed(found->second, true);
            },
        .lost =
            [this] {
              const std::lock_guard lock{mutex_};
              for (auto& [name, each] : spaces_)
                changed(each, false);
            },
    });
  listener_->add(space);
}

void push_hub::unwatch(const std::string& space) {
  const std::lock_guard opening{listener_mutex_};
  {
    const std::lock_guard lock{mutex_};
    if (spaces_.erase(space) == 0)
      return;
  }
  if (listener_)
    listener_->remove(space);
}

void push_hub::heard(std::string_view space, std::string_view payload) {
  const std::lock_guard lock{mutex_};
  const auto found = spaces_.find(space);
  if (found != spaces_.end() && payload.size() >= sender_.size() && !payload.starts_with(sender_))
    found->second.watcher.heard(payload.substr(sender_.size()));
}

void push_hub::changed(watched& space, bool hearing) {
  space.watcher.changed(hearing);
  space.first_answer_by = {};
  answered_.notify_all();
}

void push_hub::await_first_answer(const std::string& space) {
  std::unique_lock lock{mutex_};
  for (;;) {
    const auto found = spaces_.find(space);
    if (found == spaces_.end() || steady_now() >= found->second.first_answer_by)
      return;
    answered_.wait_until(lock, instant{found->second.first_answer_by});
  }
}

void push_hub::close() {
  const std::lock_guard opening{listener_mutex_};
  listener_.reset();
  const std::lock_guard lock{mutex_};
  closed_ = true;
  for (auto& [name, each] : spaces_)
    changed(each, false);
  spaces_.clear();
}

} // namespace mailroom::detail
