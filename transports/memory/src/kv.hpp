#pragma once

#include <mailroom/kv.hpp>

#include <mutex>

namespace mailroom::memory {

/// Its clock is wall_now(). A push is heard before the operation that made it returns.
class memory_kv final : public transports::kv_store {
public:
  std::unique_ptr<transports::kv_link> open_kv(instant deadline) override;
  std::unique_ptr<transports::push_listener>
  listen_to_pushes(transports::push_handlers handlers) override;

private:
  class link;
  class listener;

  std::mutex mutex_;
  transports::kv_table table_;
  std::multimap<std::string, const transports::push_handlers*> listeners_;
};

} // namespace mailroom::memory
