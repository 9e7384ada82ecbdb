#include "cluster.hpp"
#include "layout.hpp"

#include <mailroom/backend.hpp>

namespace mailroom::kafka {
namespace {

class kafka_transport final : public transports::transport {
public:
  kafka_transport(const url& address, const settings& from) : cluster_{address, from} {}

  transports::capabilities capabilities() const override {
    return {.delay = false,
            .priority = false,
            .total_order = false,
            .retention = false,
            .timed_leases = false,
            .free_keys = false,
            .free_sharing = false,
            .exact_status = false,
            .pushes = true};
  }

  void check_send(const message& outgoing) const override {
    // Senders seldom change their destination.
    thread_local std::string last_good;
    if (outgoing.destination() != last_good) {
      topic_of(outgoing.destination());
      last_good = outgoing.destination();
    }
    check_size(outgoing, cluster_.settings().largest_record, record_size_setting);
  }

  void check_listen(const transports::subscription& wanted) const override {
    topic_of(wanted.group.destination);
  }

  std::unique_ptr<transports::connection> connect(instant deadline,
                                                  transports::waker wake) override {
    return kafka::connect(cluster_, deadline, std::move(wake));
  }

private:
  cluster cluster_;
};

std::unique_ptr<transports::transport> make(const url& address, const settings& from) {
  return std::make_unique<kafka_transport>(address, from);
}

} // namespace
} // namespace mailroom::kafka

MAILROOM_BACKEND(kafka) {
  using namespace mailroom;
  transports::register_scheme("kafka", kafka::make);
  transports::register_scheme("kafkas", kafka::make);
  register_settings(kafka::kafka_settings());
}
