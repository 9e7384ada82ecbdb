#pragma once

// What a managed queue has to provide. A queue here is whatever messages are received from, named
// by its address: the URL of an SQS queue, or the path of a Pub/Sub subscription.

#include "cloud/gateway.hpp"
#include "cloud/wire.hpp"

#include <mailroom/backend.hpp>

#include <map>

namespace mailroom::cloud {

using std::chrono::seconds;
using labels = std::map<std::string, std::string, std::less<>>;

labels labels_of(const json::object& fields);
json::object object_of(const labels& all);

/// Where a group's messages are.
struct placement {
  std::vector<std::string> queues{}; // The first has the group's labels.
  std::string copies{};              // Takes messages for this group alone. It may be empty.
  bool keeps_order = true;
};

enum class patience { none, brief, idle };

struct poll {
  cloud::call call;
  seconds hides_for; // At least.
};

struct hiding {
  std::string handle;
  seconds time; // Zero shows the message again.
};

struct service_limits {
  std::size_t poll_size;  // In messages.
  std::size_t most_polls; // At once, of one queue.
  seconds longest_hiding;
  seconds retention;
};

/// One message of a call of `publish`.
struct numbered {
  const message* body;
  std::size_t publication;
  std::size_t index;
};
using by_destination = std::map<std::string, std::vector<numbered>>;

/// Any thread may use it. Each call ends `by` a deadline, and throws as a link does.
class service {
public:
  virtual ~service() = default;

  virtual cloud::gateway& gateway() = 0;
  virtual service_limits limits() const = 0;
  virtual transports::capabilities capabilities() const = 0;
  virtual void check_send(const message& sent) const = 0;
  virtual void check_listen(const transports::subscription& wanted) const = 0;

  virtual std::vector<transports::refusal> publish(const by_destination& sent, instant by) = 0;
  /// The groups are of one destination.
  virtual std::vector<placement> declare(std::span<const transports::group_spec> groups,
                                         instant by) = 0;
  virtual bool forget(const std::string& destination, const std::string& group, instant by) = 0;
  virtual std::vector<destination_status> inspect(const std::string& only, instant by) = 0;
  /// Removes what processes that died have left behind.
  virtual void tidy(instant by) = 0;
  /// The queue of a destination's dead letters, or of what it holds for its first groups.
  virtual std::optional<std::string> store_of(const std::string& destination, instant by) = 0;

  virtual cloud::poll poll(const std::string& queue, std::size_t most, patience waits,
                           seconds hide_for) const = 0;
  virtual std::vector<parcel> parcels_in(const json::object& reply,
                                         const std::string& destination) const = 0;
  /// Some messages, hidden for `gathering`. None only if there is good reason to think that the
  /// queue shows no more.
  virtual std::vector<parcel> gather(const std::string& queue, const std::string& destination,
                                     instant by) = 0;
  virtual void remove(const std::string& queue, std::span<const std::string> handles,
                      instant by) = 0;
  /// This and `put` say of each whether the service took it.
  virtual std::vector<bool> hide(const std::string& queue, std::span<const hiding> wanted,
                                 instant by) = 0;
  virtual std::vector<bool> put(const std::string& copies, std::span<const outgoing> sent,
                                instant by) = 0;

  virtual labels read_labels(const std::string& queue, instant by) = 0;
  virtual void write_labels(const std::string& queue, const labels& before, const labels& after,
                            instant by) = 0;
};

inline constexpr seconds gathering{60};

/// How often temporary groups are looked after, and how long one outlives its process.
duration upkeep_period(duration lease);

/// What is true of both services.
transports::capabilities common_capabilities(bool keeps_order);

/// Throws usage_error unless the message, with a body of that size, leaves room for its dead
/// letter.
void check_size(const message& sent, std::size_t body, std::size_t most, std::string_view service);

/// Throws usage_error for a URL with more than one host and these options.
void check_url(const url& address, std::initializer_list<std::string_view> options,
               std::string_view form);
std::string option_of(const url& address, std::string_view name);

std::unique_ptr<transports::transport> make_transport(std::unique_ptr<service> remote,
                                                      const settings& from);

} // namespace mailroom::cloud
