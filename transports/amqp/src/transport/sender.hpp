#pragma once

#include "transport/layout.hpp"

namespace mailroom::amqp {

/// Throws usage_error.
void check_sendable(const message& outgoing);

/// A message goes by up to three lanes: to the plain queue, the named groups and the watchers.
/// Anyone may make or delete a queue at any time, so only the broker can say which lanes lead
/// anywhere. One that did not is tried with one message of each batch, which the broker returns.
class sender {
public:
  sender(client& broker, const layout& names) : broker_{broker}, names_{names} {}

  std::vector<transports::refusal> publish(std::span<const transports::publication* const> batch);

private:
  enum lane_index : std::size_t { plain, groups, watchers, lane_count };

  struct lane {
    enum class state { absent, unknown, live, dormant };

    target to;
    state is = state::absent;
    std::uint64_t probed_in = 0; // The segment.
  };

  struct route {
    enum class purpose { ordinary, delayed, replay, reply };

    purpose is = purpose::ordinary;
    place at;
    std::array<lane, lane_count> lanes{};
  };

  struct parcel {
    const message* body;
    route* way;
    std::size_t publication;
    std::size_t index;
    std::array<bool, lane_count> tried{};
    bool over = false; // Stored for good, or refused.
    bool is_first = false;
  };

  struct post {
    parcel* of;
    std::size_t lane;
    bool is_empty;
  };

  route& ordinary_route(const std::string& destination);
  route& special_route(const message& outgoing, route::purpose purpose);
  bool goes_past_catalog(const place& at);
  void prepare_delay(parcel& delayed);
  void send_segment(std::span<parcel> segment);
  void send_on_all_lanes(std::span<parcel> segment);
  void probe(parcel& first, std::size_t index);
  void put(parcel& next, std::size_t index, bool is_empty = false);
  void check_not_down(const std::string& queue);
  void check_plain_lane(const route& way, fate found);
  bool take_fates();
  void find_a_home(parcel& stray);
  void refuse(parcel& failed, std::string_view why);

  client& broker_;
  const layout& names_;
  std::map<std::string, route> routes_;
  std::map<std::tuple<std::string, route::purpose, std::string>, route> special_routes_;
  channel* outlet_ = nullptr;
  std::vector<post> posts_;
  std::vector<transports::refusal> refusals_;
  std::uint64_t segments_ = 0;
  std::size_t largest_taken_ = 64 << 10;
};

} // namespace mailroom::amqp
