#include "client/channel.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::amqp {
namespace {

constexpr std::size_t get_bytes = 4 << 20;
constexpr std::size_t most_gets = 256;

/// A returned message does not say which publication it was.
std::size_t identity_of(std::string_view exchange, std::string_view key, std::string_view id) {
  const std::hash<std::string_view> hash;
  return (hash(exchange) * 31 + hash(key)) * 31 +
         (id.size() > longest_short_text ? hash("") : hash(id));
}

template <class Arguments>
const Arguments& arguments_of(const amqp_method_t& method) {
  return *static_cast<const Arguments*>(method.decoded);
}

} // namespace

channel::channel(std::shared_ptr<wire> over, const instant& deadline, std::string destination)
    : wire_{std::move(over)}, deadline_{deadline}, reader_{std::move(destination)} {
  const auto held = wire_->lock();
  number_ = wire_->attach(*this);
}

channel::~channel() {
  const auto held = wire_->lock();
  try {
    wire_->detach(number_, !closed_);
  } catch (const std::exception&) {
    // The broker closes it with the connection.
  }
}

bool channel::is_usable() {
  const auto held = wire_->lock();
  return !has_ended();
}

bool channel::is_blocked() {
  const auto held = wire_->lock();
  return wire_->is_blocked();
}

void channel::check() const {
  if (closed_ && closed_->code() == AMQP_ACCESS_REFUSED && !closed_->mentions("exclusive use"))
    throw needs_repair{fmt::format("{}; give the user configure, write and read permissions on it",
                                   closed_->what())};
  if (closed_)
    throw refused{*closed_};
  wire_->check();
}

void channel::await(std::unique_lock<std::mutex>& held, const std::function<bool()>& satisfied) {
  try {
    wire_->await(held, deadline_, [&] { return closed_ || satisfied(); });
  } catch (const error&) {
    // A late answer would be taken for that of the next call.
    spoiled_ = true;
    throw;
  }
  if (!satisfied())
    check();
}

void channel::put_method(amqp_method_number_t id, const void* arguments) {
  const auto held = wire_->lock();
  // The next wait says why.
  if (!closed_ && !wire_->has_failed())
    wire_->put_method(number_, id, arguments);
}

void channel::flush() {
  const auto held = wire_->lock();
  wire_->flush();
}

queue_figures channel::answer() {
  auto held = wire_->lock();
  await(held, [this] { return !answers_.empty(); });
  auto figures = answers_.front();
  answers_.pop_front();
  return figures;
}

void channel::catch_up() {
  call(AMQP_BASIC_QOS_METHOD, amqp_basic_qos_t{});
}

void channel::acknowledge(std::uint64_t tag, bool and_earlier) {
  put(AMQP_BASIC_ACK_METHOD, amqp_basic_ack_t{tag, and_earlier});
}

void channel::give_back(std::uint64_t tag, bool and_earlier) {
  put(AMQP_BASIC_NACK_METHOD, amqp_basic_nack_t{tag, and_earlier, 1});
}

bool channel::fits(std::string_view properties, std::size_t spare) const {
  return !properties.empty() && properties.size() + spare + 12 <= wire_->room_in_frame();
}

bool channel::has_room_for(const record& body) {
  // No frame has under 4 KiB, so few need the trial.
  return body.packed().size() - body.payload().size() < 512 || fits(writer_.write(body, {}), 512);
}

void channel::publish(const target& to, const record& body, const transports::history& past,
                      std::span<const field> steering) {
  auto properties = writer_.write(body, past, steering);
  if (!fits(properties)) {
    std::string bytes;
    transports::write_envelope(body, past, {.priority = true}, [&](auto name, auto value) {
      transports::pack_header(bytes, name, value);
    });
    const auto size = std::to_string(bytes.size());
    std::vector<field> marked{steering.begin(), steering.end()};
    marked.push_back(text_field(prefix_header, size));
    return publish(to,
                   message_builder{""}.build({.id = body.id().substr(0, longest_short_text),
                                              .payload = bytes.append(body.payload()),
                                              .priority = body.priority()}),
                   {}, marked);
  }
  const auto identity = identity_of(to.exchange, to.key, body.id());
  const auto held = wire_->lock();
  if (!closed_ && !wire_->has_failed()) {
    if (const amqp_confirm_select_t select{.nowait = 1}; !std::exchange(confirming_, true))
      wire_->put_method(number_, AMQP_CONFIRM_SELECT_METHOD, &select);
    const amqp_basic_publish_t method{
        .exchange = bytes_of(to.exchange), .routing_key = bytes_of(to.key), .mandatory = 1};
    wire_->put_method(number_, AMQP_BASIC_PUBLISH_METHOD, &method);
    wire_->put_content(number_, properties, body.payload());
  }
  published_.push_back({identity});
}

std::vector<fate> channel::confirms(bool patient) {
  auto held = wire_->lock();
  const auto complete = [this] { return confirmed_ == published_.size(); };
  await(held, [&] { return complete() || (!patient && wire_->is_blocked()); });
  if (!complete())
    return {};
  std::vector<fate> fates(published_.size());
  std::ranges::transform(published_, fates.begin(), &publication::fate);
  first_published_ += published_.size();
  published_.clear();
  confirmed_ = next_return_ = 0;
  return fates;
}

std::vector<arrival> channel::get(std::string_view queue, std::size_t most) {
  const auto count = std::min(most, gets_at_once_);
  for (std::size_t asked = 0; asked < count; ++asked)
    put(AMQP_BASIC_GET_METHOD, amqp_basic_get_t{.queue = bytes_of(queue)});
  {
    auto held = wire_->lock();
    await(held, [&] { return answers_.size() >= count; });
    answers_.clear();
  }
  std::vector<arrival> found;
  take_arrivals(found);
  std::size_t largest = 1;
  for (const auto& next : found)
    largest = std::max(largest, next.leased.body.packed().size());
  gets_at_once_ =
      std::clamp<std::size_t>(std::min(found.size() * 4, get_bytes / largest), 1, most_gets);
  return found;
}

void channel::take_arrivals(std::vector<arrival>& into) {
  const auto held = wire_->lock();
  into.swap(arrivals_);
  arrived_bytes_ = 0;
}

std::vector<std::uint64_t> channel::limit_arrivals(std::size_t bytes) {
  const auto held = wire_->lock();
  most_bytes_ = bytes;
  return std::exchange(passed_over_, {});
}

bool channel::has_passed_over() {
  const auto held = wire_->lock();
  return !passed_over_.empty();
}

void channel::on_arrival(std::function<void()> arrived) {
  const auto held = wire_->lock();
  on_arrival_ = std::move(arrived);
  look_again();
}

void channel::on_end(std::function<void()> ended) {
  const auto held = wire_->lock();
  on_end_ = std::move(ended);
  look_again();
}

void channel::look_again() {
  if (on_arrival_ && (!arrivals_.empty() || !passed_over_.empty()))
    std::exchange(on_arrival_, {})();
  if (on_end_ && has_ended())
    std::exchange(on_end_, {})();
}

bool channel::accept(const amqp_frame_t& frame) {
  if (frame.frame_type == AMQP_FRAME_METHOD) {
    accept_method(frame.payload.method);
    return false;
  }
  if (is_between_messages())
    return false;
  if (frame.frame_type == AMQP_FRAME_HEADER) {
    coming_.properties =
        static_cast<const amqp_basic_properties_t*>(frame.payload.properties.decoded);
    coming_.size = frame.payload.properties.body_size;
    return coming_.size == 0 && complete({});
  }
  if (frame.frame_type != AMQP_FRAME_BODY || coming_.properties == nullptr)
    return false;
  const auto part = view_of(frame.payload.body_fragment);
  if (part.size() == coming_.size)
    return complete(part);
  return coming_.body.append(part).size() >= coming_.size &&
         complete(std::exchange(coming_.body, {}));
}

void channel::accept_method(const amqp_method_t& method) {
  switch (method.id) {
  case AMQP_BASIC_DELIVER_METHOD:
  case AMQP_BASIC_GET_OK_METHOD:
  case AMQP_BASIC_RETURN_METHOD:
    coming_.method = method;
    break;
  case AMQP_BASIC_ACK_METHOD: {
    const auto& ack = arguments_of<amqp_basic_ack_t>(method);
    confirm(ack.delivery_tag, ack.multiple != 0, fate::taken);
    break;
  }
  case AMQP_BASIC_NACK_METHOD: {
    const auto& nack = arguments_of<amqp_basic_nack_t>(method);
    confirm(nack.delivery_tag, nack.multiple != 0, fate::declined);
    break;
  }
  case AMQP_QUEUE_DECLARE_OK_METHOD: {
    const auto& queue = arguments_of<amqp_queue_declare_ok_t>(method);
    answers_.push_back({queue.message_count, queue.consumer_count});
    break;
  }
  case AMQP_CHANNEL_CLOSE_METHOD: {
    const auto& notice = arguments_of<amqp_channel_close_t>(method);
    closed_.emplace(notice.reply_code,
                    fmt::format("{} answered: {}", wire_->name(), view_of(notice.reply_text)));
    break;
  }
  case AMQP_BASIC_CANCEL_METHOD:
    spoiled_ = true;
    break;
  case AMQP_CHANNEL_OPEN_OK_METHOD:
    break;
  default:
    answers_.emplace_back();
  }
}

bool channel::complete(std::string_view body) {
  const auto method = std::exchange(coming_.method, {});
  const auto& properties = *std::exchange(coming_.properties, nullptr);
  const auto add = [&](const auto& delivery) {
    auto& added = arrivals_.emplace_back(reader_.read(properties, body));
    added.tag = delivery.delivery_tag;
    added.redelivered = delivery.redelivered != 0;
    arrived_bytes_ += added.leased.body.packed().size();
  };

  if (method.id == AMQP_BASIC_DELIVER_METHOD) {
    const auto& delivery = arguments_of<amqp_basic_deliver_t>(method);
    if (arrived_bytes_ > most_bytes_ || !passed_over_.empty())
      passed_over_.push_back(delivery.delivery_tag);
    else
      add(delivery);
    return true;
  }
  if (method.id == AMQP_BASIC_GET_OK_METHOD) {
    const auto& got = arguments_of<amqp_basic_get_ok_t>(method);
    add(got);
    arrivals_.back().key = view_of(got.routing_key);
    answers_.emplace_back();
    return false;
  }

  const auto& returned = arguments_of<amqp_basic_return_t>(method);
  const bool has_id = (properties._flags & AMQP_BASIC_MESSAGE_ID_FLAG) != 0;
  const auto identity = identity_of(view_of(returned.exchange), view_of(returned.routing_key),
                                    has_id ? view_of(properties.message_id) : "");
  while (next_return_ < published_.size())
    if (auto& next = published_[next_return_++]; next.identity == identity && !next.confirmed) {
      next.fate = fate::unroutable;
      return false;
    }
  throw unavailable{fmt::format("{} returned a message that we cannot place; check for a plugin "
                                "that rewrites message ids",
                                wire_->name())};
}

void channel::confirm(std::uint64_t tag, bool and_earlier, fate result) {
  const auto last = tag - first_published_;
  if (last >= published_.size())
    return;
  for (auto index = and_earlier ? confirmed_ : last; index <= last; ++index)
    if (auto& next = published_[index];
        !std::exchange(next.confirmed, true) && next.fate == fate::unknown)
      next.fate = result;
  while (confirmed_ < published_.size() && published_[confirmed_].confirmed)
    ++confirmed_;
}

} // namespace mailroom::amqp
