#include "transport/browser.hpp"
#include "transport/groups.hpp"
#include "transport/intake.hpp"
#include "transport/sender.hpp"

#include <mailroom/backend.hpp>

#include <fmt/format.h>

namespace mailroom::amqp {
namespace {

using namespace transports;

class amqp_connection final : public connection {
public:
  amqp_connection(server& to, const layout& names, intake& consuming, waker wake, instant deadline)
      : names_{names}, intake_{consuming}, listens_{static_cast<bool>(wake)},
        bell_{std::make_shared<bell>(std::move(wake))}, broker_{to} {
    broker_.set_deadline(deadline);
    if (listens_)
      intake_.connect(deadline);
    else
      broker_.connect();
  }

  ~amqp_connection() override { bell_->silence(); }

  void set_deadline(instant deadline) override { broker_.set_deadline(deadline); }

  std::vector<refusal> publish(std::span<const publication* const> batch) override {
    return sender_.publish(batch);
  }

  void declare(std::span<const group_spec> groups) override {
    if (listens_)
      intake_.declare(groups, broker_.deadline());
    else
      declare_groups(broker_, names_, groups);
  }

  std::vector<exchange_reply> exchange(std::span<const exchange_request* const> batch) override {
    return intake_.exchange(batch, bell_, broker_.deadline());
  }

  upkeep maintain() override { return intake_.maintain(broker_.deadline()); }

  bool forget(std::string_view destination, std::string_view group) override {
    return forget_group(broker_, names_, std::string{destination}, std::string{group});
  }

  page browse(std::string_view destination, std::int64_t from) override {
    if (const std::string name{destination}; from == 0) {
      end_browse(name);
      walks_.try_emplace(name, broker_, name, names_.of(name).queue);
    }
    return walk_of(destination).next_page(from);
  }

  void end_browse(std::string_view destination) override {
    if (auto walk = walks_.extract(std::string{destination}))
      walk.mapped().end();
  }

  void remove(std::string_view destination, std::span<const std::int64_t> positions) override {
    walk_of(destination).remove(positions);
  }

  std::vector<destination_status> inspect(std::string_view only) override {
    return is_reply_channel(only) ? std::vector<destination_status>{}
                                  : inspect_groups(broker_, names_, std::string{only});
  }

private:
  browser& walk_of(std::string_view destination) {
    const auto found = walks_.find(std::string{destination});
    if (found == walks_.end())
      throw error{fmt::format("the walk through '{}' was cut short, by the loss of the connection "
                              "to RabbitMQ or by another walk; nothing is lost, so do it again",
                              destination)};
    return found->second;
  }

  const layout& names_;
  intake& intake_;
  bool listens_;
  std::shared_ptr<bell> bell_;
  client broker_;
  sender sender_{broker_, names_};
  std::map<std::string, browser> walks_;
};

class amqp_transport final : public transport {
public:
  amqp_transport(const url& address, const settings& from)
      : server_{address, from.time(heartbeat_setting)}, names_{from, server_.has_several_hosts()} {}

  transports::capabilities capabilities() const override {
    return {.ordered = false,
            .priority = false,
            .late_groups = false,
            .retention = false,
            .timed_leases = false,
            .fencing = true,
            .exact_status = false,
            .pushes = true};
  }

  void check_send(const message& outgoing) const override { check_sendable(outgoing); }

  void check_listen(const subscription& wanted) const override {
    check_not_reserved(wanted.group.destination);
    if (const auto& name = wanted.group.destination;
        name.size() + dead_letter_suffix.size() > longest_short_text)
      throw usage_error{fmt::format("RabbitMQ takes names of {} bytes, which leaves '{}' no room "
                                    "for its dead letters; shorten it",
                                    longest_short_text, name)};
  }

  std::unique_ptr<connection> connect(instant deadline, waker wake) override {
    return std::make_unique<amqp_connection>(server_, names_, intake_, std::move(wake), deadline);
  }

private:
  server server_;
  layout names_;
  intake intake_{server_, names_};
};

std::unique_ptr<transport> make(const url& address, const settings& from) {
  return std::make_unique<amqp_transport>(address, from);
}

} // namespace
} // namespace mailroom::amqp

MAILROOM_BACKEND(amqp) {
  using namespace mailroom;
  transports::register_scheme("amqp", amqp::make);
  transports::register_scheme("amqps", amqp::make);
  register_settings(amqp::own_settings());
}
