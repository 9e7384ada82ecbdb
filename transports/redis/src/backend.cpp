#include "client/durability.hpp"
#include "kv/kv.hpp"
#include "transport/connection.hpp"

#include <mailroom/schema.hpp>

namespace mailroom::redis {
namespace {

class redis_transport final : public transports::transport {
public:
  redis_transport(const url& address, const settings& from) : broker_{address, from} {}

  transports::capabilities capabilities() const override { return {}; }
  transports::kv_store* kv() override { return &kv_; }

  std::unique_ptr<transports::connection> connect(instant deadline,
                                                  transports::waker wake) override {
    return redis::connect(broker_, deadline, std::move(wake));
  }

private:
  broker broker_;
  redis_kv kv_{broker_.server, broker_.accepts_loss};
};

std::unique_ptr<transports::transport> make(const url& address, const settings& from) {
  return std::make_unique<redis_transport>(address, from);
}

} // namespace
} // namespace mailroom::redis

MAILROOM_BACKEND(redis) {
  using namespace mailroom;
  transports::register_scheme("redis", redis::make);
  transports::register_scheme("rediss", redis::make);
  register_settings({{.name = std::string{redis::accept_loss_setting},
                      .type = setting_type::flag,
                      .default_value = "false",
                      .help = "Use a Redis server that can lose messages, locks, sessions and "
                              "revocations: one that evicts keys, or "
                              "has neither `appendonly` nor a replica."}});
}
