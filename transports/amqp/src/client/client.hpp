#pragma once

#include "client/channel.hpp"

#include <array>
#include <atomic>
#include <set>

namespace mailroom::amqp {

/// The hosts of a URL, of which any one will do. Any thread may use it.
class server {
public:
  /// Throws usage_error.
  server(const url& address, duration heartbeat);

  bool has_several_hosts() const { return access_.address().hosts.size() > 1; }
  /// Tries first the host that last worked. Each gets a share of the time.
  std::shared_ptr<wire> connect(instant deadline);

private:
  transports::server_access access_;
  duration heartbeat_;
  std::atomic<std::size_t> preferred_ = 0;
};

/// One thread's connections, which open on demand. An alarm stops the broker from reading one that
/// has published, so acknowledgements and declarations have another.
class client {
public:
  enum class role { reading, writing };

  explicit client(server& to) : server_{to} {}

  /// Opens a connection for whichever role needs one first, unless there is one.
  void connect();
  void set_deadline(instant deadline) { deadline_ = deadline; }
  instant deadline() const { return deadline_; }

  std::unique_ptr<channel> open(role wanted, std::string destination = {});
  /// For calls that leave nothing unacknowledged.
  channel& control();
  /// For publications whose confirms are awaited at once.
  channel& outlet();

  /// For each queue, nothing if it does not exist.
  std::vector<std::optional<queue_figures>> look(std::span<const std::string> queues);
  /// Throws for one that is down.
  std::optional<queue_figures> look(const std::string& queue);
  /// Gives back the `count` messages that a channel got from a queue, and waits to see them there.
  void put_back(std::unique_ptr<channel> holder, const std::string& queue, std::int64_t count);
  void declare_queue(std::string_view name, std::span<const field> arguments);
  /// Returns once a crash of the broker can no longer take the queue.
  void declare_quorum_queue(const std::string& name, std::vector<field> arguments);
  /// The same, for one that exists and that another process may be making just now.
  void secure_quorum_queue(const std::string& name);
  /// Of a queue that exists. False too if we may not ask.
  bool is_auto_delete(std::string_view queue);
  void delete_queue(std::string_view name);
  void declare_exchange(std::string_view name, std::string_view type,
                        std::span<const field> arguments = {});
  void bind_queue(std::string_view queue, const target& to, std::span<const field> arguments = {});
  void bind_exchange(std::string_view exchange, const target& to,
                     std::span<const field> arguments = {});

  /// Calls `set_up` unless it has ended well under this name in the last moments. Much can be
  /// deleted behind our back, so nothing is taken for granted for long.
  void now_and_then(const std::string& name, const std::function<void()>& set_up);

private:
  channel& usable(std::unique_ptr<channel>& kept, role wanted);
  void write_out(const std::string& new_queue);

  server& server_;
  instant deadline_{};
  std::shared_ptr<wire> spare_;
  std::array<std::shared_ptr<wire>, 2> wires_;
  std::unique_ptr<channel> control_;
  std::unique_ptr<channel> outlet_;
  std::map<std::string, instant> done_at_;
  std::set<std::string> secured_;
};

/// `owner@part`, which no destination can be named. One that is too long ends in a hash.
std::string queue_of(std::string_view owner, std::string_view part);

std::string random_name();

/// Runs `action`, and returns false if the broker refused it with this code.
bool unless_refused(int code, const std::function<void()>& action);

} // namespace mailroom::amqp
