#pragma once

#include "topology/model.hpp"

#include <mailroom/app.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace mailroom::cli {

/// An app, with what its back end can do.
struct broker {
  explicit broker(const settings& configured);

  mailroom::app app;
  bool has_priority;
  bool has_delay;
};

/// `COMPONENT:SOURCE`, or a UUID made from that if it is too long for an id.
std::string derived_id(std::string_view component, std::string_view source,
                       const settings& configured);

/// Makes the options of what a component sends, from its keys.
class stamp {
public:
  stamp(blueprint plan, const settings& configured);

  /// Overrides what the component's keys speak of. Throws usage_error if the key is missing.
  void apply(std::string_view payload, send_options& options) const;

private:
  blueprint plan_;
  std::size_t max_depth_;
};

/// JSON, text or bytes, by the look of it.
std::string content_type_of(std::string_view payload);

/// Whatever the letter case of its name. Null if it is not there.
const std::string* find_header(const header_map& headers, std::string_view name);

/// Sends a listener's output, and settles each input once its output is durable. The handler goes
/// on meanwhile, so that outputs share commits.
class outlet {
public:
  outlet(const blueprint& plan, broker& from, broker& to);

  /// Whether there is anywhere for this message's output to go.
  bool wants_output(const message& input) const;

  /// These two wait while the destination is at its backlog limit.
  void forward(deferred input, const std::string& to);
  void put_out(deferred input, const std::optional<std::string>& output);

  /// Runs the task on the outlet's own thread, where it may wait.
  void later(std::packaged_task<void()> task);

private:
  void send(deferred& input, const std::string& to, std::string_view payload, send_options options);
  void relay_request(deferred& input, const std::string& to, std::string_view payload,
                     send_options options);
  void run_tasks(const std::stop_token& closing);

  std::string name_;
  std::string to_;
  stamp stamp_;
  broker& target_;
  bool crosses_brokers_;
  std::mutex mutex_;
  std::condition_variable_any has_task_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::jthread thread_;
};

} // namespace mailroom::cli
