#pragma once

#include "client/server.hpp"

#include <mailroom/kv.hpp>

namespace mailroom::redis {

class redis_kv final : public transports::kv_store {
public:
  redis_kv(server& whole, bool accepts_loss) : server_{whole}, accepts_loss_{accepts_loss} {}

  std::unique_ptr<transports::kv_link> open_kv(instant deadline) override;
  std::unique_ptr<transports::push_listener>
  listen_to_pushes(transports::push_handlers handlers) override;

private:
  server& server_;
  bool accepts_loss_;
};

} // namespace mailroom::redis
