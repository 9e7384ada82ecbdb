#include "client/client.hpp"

#include <mailroom/detail/stable_hash.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <random>

namespace mailroom::amqp {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t most_nacked = 256;
constexpr std::size_t most_secured = 10'000;

field quorum_type() {
  return text_field("x-queue-type", "quorum");
}

std::string mark_of_new(const std::string& queue) {
  return queue_of(queue, "@new");
}

bool is_alive(const std::shared_ptr<wire>& link) {
  if (!link)
    return false;
  const auto held = link->lock();
  return !link->has_failed();
}

} // namespace

server::server(const url& address, duration heartbeat)
    : access_{address, {}}, heartbeat_{heartbeat} {
  if (address.hosts.empty())
    throw usage_error{fmt::format("'{}' names no host; write amqp://HOST", address.redacted)};
  if (access_.names_certificates() && address.scheme != "amqps")
    throw usage_error{fmt::format("'{}' names a certificate but does not use TLS; write amqps://",
                                  address.redacted)};
}

std::shared_ptr<wire> server::connect(instant deadline) {
  const auto& hosts = access_.address().hosts;
  const std::uint16_t usual_port = access_.address().scheme == "amqps" ? 5671 : 5672;
  const std::size_t first = preferred_;
  std::exception_ptr failure;
  bool wants_repair = false;
  for (std::size_t tried = 0; tried < hosts.size(); ++tried) {
    const auto index = (first + tried) % hosts.size();
    const auto left = static_cast<std::int64_t>(hosts.size() - tried);
    try {
      auto link = std::make_shared<wire>(
          endpoint{hosts[index].host, hosts[index].port.value_or(usual_port)}, access_, heartbeat_,
          steady_now() + (deadline - steady_now()) / left);
      preferred_ = index;
      return link;
    } catch (const needs_repair&) {
      failure = std::current_exception();
      wants_repair = true;
    } catch (const unavailable&) {
      if (!wants_repair)
        failure = std::current_exception();
    }
  }
  std::rethrow_exception(failure);
}

void client::connect() {
  if (!is_alive(spare_) && std::ranges::none_of(wires_, is_alive))
    spare_ = server_.connect(deadline_);
}

std::unique_ptr<channel> client::open(role wanted, std::string destination) {
  auto& link = wires_.at(static_cast<std::size_t>(wanted));
  if (!is_alive(link)) {
    link = is_alive(spare_) ? std::move(spare_) : server_.connect(deadline_);
    done_at_.clear();
  }
  return std::make_unique<channel>(link, deadline_, std::move(destination));
}

channel& client::usable(std::unique_ptr<channel>& kept, role wanted) {
  if (!kept || !kept->is_usable())
    kept = open(wanted);
  return *kept;
}

channel& client::control() {
  return usable(control_, role::reading);
}

channel& client::outlet() {
  return usable(outlet_, role::writing);
}

std::vector<std::optional<queue_figures>> client::look(std::span<const std::string> queues) {
  std::vector<std::optional<queue_figures>> found;
  while (found.size() < queues.size()) {
    // A missing queue closes the channel, and the questions after it are then asked again.
    auto& asked = control();
    const auto next = queues.subspan(found.size());
    const auto count = std::min<std::size_t>(next.size(), 64);
    for (const auto& name : next.first(count))
      asked.put(AMQP_QUEUE_DECLARE_METHOD,
                amqp_queue_declare_t{.queue = bytes_of(name), .passive = 1});
    try {
      for (std::size_t index = 0; index < count; ++index)
        found.emplace_back(asked.answer());
    } catch (const refused& cause) {
      if (cause.code() != AMQP_NOT_FOUND)
        throw;
      found.push_back(cause.says_missing() ? std::nullopt
                                           : std::optional{queue_figures{.down = cause}});
    }
  }
  return found;
}

std::optional<queue_figures> client::look(const std::string& queue) {
  auto found = look({&queue, 1}).front();
  if (found && found->down)
    throw refused{*found->down};
  return found;
}

void client::put_back(std::unique_ptr<channel> holder, const std::string& queue,
                      std::int64_t count) {
  if (count == 0)
    return;
  auto now = look(queue);
  const auto all = now.value_or(queue_figures{}).messages + count;
  // After a nack, a classic queue takes back each get apart, in a time that grows with the square.
  // After the channel's end it takes them all at once, but a quorum queue then shuffles them.
  if (count <= most_nacked)
    holder->give_back(0, true);
  holder.reset();
  // A queue answers for its size before it takes messages back. Others may be taking them out.
  const auto until = std::min(steady_now() + 1s, deadline_ - 100ms);
  while ((now = look(queue)) && now->messages < all && steady_now() < until)
    std::this_thread::sleep_for(2ms);
}

void client::declare_queue(std::string_view name, std::span<const field> arguments) {
  // One that someone else has just made with other arguments will do.
  try {
    control().call(AMQP_QUEUE_DECLARE_METHOD,
                   amqp_queue_declare_t{
                       .queue = bytes_of(name), .durable = 1, .arguments = table_of(arguments)});
  } catch (const refused& cause) {
    if (cause.code() != AMQP_PRECONDITION_FAILED || !look(std::string{name}))
      throw;
  }
}

// The broker syncs a quorum queue's messages at once, but caches the entry that leads to them (in
// names.dets) for about a second. The making of another such queue writes that cache out. Until
// then an exchange marks the queue as new, so that whoever else comes to use it does the same.

void client::declare_quorum_queue(const std::string& name, std::vector<field> arguments) {
  if (look(name))
    return secure_quorum_queue(name);
  declare_exchange(mark_of_new(name), "fanout");
  arguments.push_back(quorum_type());
  declare_queue(name, arguments);
  write_out(name);
}

void client::secure_quorum_queue(const std::string& name) {
  if (secured_.contains(name))
    return;
  if (unless_refused(AMQP_NOT_FOUND, [&] {
        control().call(
            AMQP_EXCHANGE_DECLARE_METHOD,
            amqp_exchange_declare_t{.exchange = bytes_of(mark_of_new(name)), .passive = 1});
      }))
    write_out(name);
  if (secured_.size() >= most_secured)
    secured_.clear();
  secured_.insert(name);
}

void client::write_out(const std::string& new_queue) {
  const auto scratch = "mailroom.scratch." + random_name();
  declare_queue(scratch, std::array{quorum_type(), number_field("x-expires", 60'000)});
  // Not awaited, and on a channel of its own, since it takes 5 s while a node is down.
  open(role::reading)
      ->put(AMQP_QUEUE_DELETE_METHOD, amqp_queue_delete_t{.queue = bytes_of(scratch), .nowait = 1});
  control().call(AMQP_EXCHANGE_DELETE_METHOD,
                 amqp_exchange_delete_t{.exchange = bytes_of(mark_of_new(new_queue))});
}

bool client::is_auto_delete(std::string_view queue) {
  // Only a refusal tells, and it names the first difference: durability, this, then arguments.
  for (const amqp_boolean_t durable : {1, 0}) {
    try {
      control().call(AMQP_QUEUE_DECLARE_METHOD,
                     amqp_queue_declare_t{.queue = bytes_of(queue), .durable = durable});
      break;
    } catch (const refused& cause) {
      if (!cause.mentions("arg 'durable'"))
        return cause.mentions("arg 'auto_delete'");
    } catch (const needs_repair&) {
      break;
    }
  }
  return false;
}

void client::delete_queue(std::string_view name) {
  control().call(AMQP_QUEUE_DELETE_METHOD, amqp_queue_delete_t{.queue = bytes_of(name)});
}

void client::declare_exchange(std::string_view name, std::string_view type,
                              std::span<const field> arguments) {
  control().call(AMQP_EXCHANGE_DECLARE_METHOD,
                 amqp_exchange_declare_t{.exchange = bytes_of(name),
                                         .type = bytes_of(type),
                                         .durable = 1,
                                         .arguments = table_of(arguments)});
}

void client::bind_queue(std::string_view queue, const target& to,
                        std::span<const field> arguments) {
  control().call(AMQP_QUEUE_BIND_METHOD, amqp_queue_bind_t{.queue = bytes_of(queue),
                                                           .exchange = bytes_of(to.exchange),
                                                           .routing_key = bytes_of(to.key),
                                                           .arguments = table_of(arguments)});
}

void client::bind_exchange(std::string_view exchange, const target& to,
                           std::span<const field> arguments) {
  control().call(AMQP_EXCHANGE_BIND_METHOD, amqp_exchange_bind_t{.destination = bytes_of(exchange),
                                                                 .source = bytes_of(to.exchange),
                                                                 .routing_key = bytes_of(to.key),
                                                                 .arguments = table_of(arguments)});
}

void client::now_and_then(const std::string& name, const std::function<void()>& set_up) {
  const auto stale = steady_now() - 2s;
  if (const auto found = done_at_.find(name); found != done_at_.end() && found->second > stale)
    return;
  std::erase_if(done_at_, [&](const auto& old) { return old.second <= stale; });
  set_up();
  done_at_[name] = steady_now();
}

std::string queue_of(std::string_view owner, std::string_view part) {
  auto name = fmt::format("{}@{}", owner, part);
  if (name.size() <= longest_short_text)
    return name;
  return fmt::format("{}@{:016x}", name.substr(0, longest_short_text - 17),
                     detail::stable_hash(name));
}

std::string random_name() {
  std::random_device entropy;
  return fmt::format("{:x}-{:x}", entropy(), entropy());
}

bool unless_refused(int code, const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const refused& cause) {
    if (cause.code() != code)
      throw;
    return false;
  }
}

} // namespace mailroom::amqp
