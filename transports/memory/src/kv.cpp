#include "kv.hpp"

namespace mailroom::memory {

using namespace transports;

class memory_kv::link final : public kv_link {
public:
  explicit link(memory_kv& store) : store_{store} {}

  void set_deadline(instant) override {}

  void run(std::span<kv_operation> batch) override {
    const std::lock_guard lock{store_.mutex_};
    const auto now = wall_now();
    for (auto& next : batch) {
      store_.table_.run(next, now);
      if (!next.applied || !next.push)
        continue;
      for (auto [each, end] = store_.listeners_.equal_range(next.space); each != end; ++each)
        each->second->heard(next.space, *next.push);
    }
  }

  bool tidy() override {
    const std::lock_guard lock{store_.mutex_};
    return store_.table_.drop_expired(wall_now(), 1024);
  }

private:
  memory_kv& store_;
};

class memory_kv::listener final : public push_listener {
public:
  listener(memory_kv& store, push_handlers handlers)
      : store_{store}, handlers_{std::move(handlers)} {}

  ~listener() override {
    const std::lock_guard lock{store_.mutex_};
    std::erase_if(store_.listeners_,
                  [this](const auto& each) { return each.second == &handlers_; });
  }

  void add(const std::string& space) override {
    const std::lock_guard lock{store_.mutex_};
    store_.listeners_.emplace(space, &handlers_);
    handlers_.began(space);
  }

  void remove(const std::string& space) override {
    const std::lock_guard lock{store_.mutex_};
    for (auto [each, end] = store_.listeners_.equal_range(space); each != end;)
      each = each->second == &handlers_ ? store_.listeners_.erase(each) : std::next(each);
  }

private:
  memory_kv& store_;
  push_handlers handlers_;
};

std::unique_ptr<kv_link> memory_kv::open_kv(instant) {
  return std::make_unique<link>(*this);
}

std::unique_ptr<push_listener> memory_kv::listen_to_pushes(push_handlers handlers) {
  return std::make_unique<listener>(*this, std::move(handlers));
}

} // namespace mailroom::memory
