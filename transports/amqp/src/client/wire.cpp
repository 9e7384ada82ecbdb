#include "client/wire.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>

namespace mailroom::amqp {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t flush_size = 32 << 10;

/// The broker splits bodies to fit our frames, but not the properties that others sent within its
/// own limit, to which it may add. The codec keeps a buffer of this size for each channel.
int largest_frame_read(std::uint32_t brokers_limit) {
  constexpr std::size_t most = 4 << 20;
  return static_cast<int>(brokers_limit == 0
                              ? most
                              : std::clamp(std::size_t{2} * brokers_limit, usual_frame_size, most));
}

// The broker writes a few messages at a time, and waking every thread for each few would cost more
// than all the rest. So a stream of this many in a `doze` is read once in each.
constexpr std::size_t flood = 24;
constexpr auto doze = 2ms;

void put_number(char* out, std::uint64_t number, int size) {
  for (int index = 0; index < size; ++index)
    out[index] = static_cast<char>(number >> (8 * (size - 1 - index)));
}

} // namespace

wire::wire(const endpoint& peer, const transports::server_access& access, duration heartbeat,
           instant deadline)
    : socket_{peer, access, deadline}, bell_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
  if (!codec_ || bell_.get() < 0)
    throw unavailable{fmt::format("cannot connect to {}: out of memory or of file descriptors; "
                                  "raise the limit",
                                  name())};
  thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
  log_in(access, heartbeat, deadline);
}

wire::~wire() {
  auto held = lock();
  if (failure_ || is_blocked())
    return;
  try {
    // So that the broker acts on the last acknowledgements, and logs no warning.
    const amqp_connection_close_t farewell{.reply_code = AMQP_REPLY_SUCCESS};
    put_method(0, AMQP_CONNECTION_CLOSE_METHOD, &farewell);
    await(held, steady_now() + 250ms,
          [this] { return last_own_method_ == AMQP_CONNECTION_CLOSE_OK_METHOD; });
  } catch (const std::exception&) {
    // Closing the socket says the same.
  }
}

void wire::log_in(const transports::server_access& access, duration heartbeat, instant deadline) {
  const auto& address = access.address();
  const bool by_certificate = address.user.empty() && access.option("cert-file");
  const auto secret = address.user.empty()
                          ? std::string{"\0guest\0guest", 12}
                          : fmt::format("{0}{1}{0}{2}", '\0', address.user, access.password());
  const auto host = address.path.size() > 1 ? address.path.substr(1) : "/";
  scratch_.resize(scratch_.size() + secret.size());

  auto held = lock();
  const auto expect = [&](amqp_method_number_t id) {
    await(held, deadline, [&] { return last_own_method_ == id; });
  };
  socket_.output().append("AMQP\0\0\x09\x01", 8);
  expect(AMQP_CONNECTION_START_METHOD);
  socket_.trust_scheme();

  const auto yes = [](std::string_view name) {
    return field{bytes_of(name), {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}};
  };
  const std::array abilities{yes("authentication_failure_close"), yes("connection.blocked"),
                             yes("consumer_cancel_notify"), yes("basic.nack")};
  const std::array about{
      text_field("product", "mailroom"),
      field{bytes_of("capabilities"), {AMQP_FIELD_KIND_TABLE, {.table = table_of(abilities)}}}};
  const amqp_connection_start_ok_t greeting{table_of(about),
                                            bytes_of(by_certificate ? "EXTERNAL" : "PLAIN"),
                                            bytes_of(secret), bytes_of("en_US")};
  put_method(0, AMQP_CONNECTION_START_OK_METHOD, &greeting);
  expect(AMQP_CONNECTION_TUNE_METHOD);

  if (offered_.frame_max != 0)
    frame_size_ = std::min<std::size_t>(frame_size_, offered_.frame_max);
  if (offered_.channel_max == 0)
    offered_.channel_max = UINT16_MAX;
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(heartbeat);
  const amqp_connection_tune_ok_t terms{offered_.channel_max,
                                        static_cast<std::uint32_t>(frame_size_),
                                        static_cast<std::uint16_t>(seconds.count())};
  put_method(0, AMQP_CONNECTION_TUNE_OK_METHOD, &terms);
  const amqp_connection_open_t opening{.virtual_host = bytes_of(host)};
  put_method(0, AMQP_CONNECTION_OPEN_METHOD, &opening);
  expect(AMQP_CONNECTION_OPEN_OK_METHOD);
  heartbeat_ = seconds;
  rouse();
}

void wire::check() const {
  if (failure_)
    std::rethrow_exception(failure_);
}

amqp_channel_t wire::attach(frame_sink& sink) {
  check();
  if (channels_.size() >= offered_.channel_max)
    throw needs_repair{fmt::format("{} allows {} channels a connection, and each listener takes "
                                   "one or two; raise its channel_max",
                                   name(), offered_.channel_max)};
  amqp_channel_t number = 1;
  while (channels_.contains(number))
    ++number;
  const amqp_channel_open_t opening{};
  put_method(number, AMQP_CHANNEL_OPEN_METHOD, &opening);
  channels_.emplace(number, &sink);
  return number;
}

void wire::detach(amqp_channel_t number, bool still_open) {
  if (!still_open || failure_) {
    channels_.erase(number);
    return;
  }
  channels_[number] = nullptr;
  const amqp_channel_close_t closing{.reply_code = AMQP_REPLY_SUCCESS};
  put_method(number, AMQP_CHANNEL_CLOSE_METHOD, &closing);
  flush();
}

void wire::put_frame(std::uint8_t type, amqp_channel_t number, std::string_view head,
                     std::string_view rest) {
  std::array<char, 7> start{static_cast<char>(type)};
  put_number(&start[1], number, 2);
  put_number(&start[3], head.size() + rest.size(), 4);
  socket_.output().append(start.data(), start.size()).append(head).append(rest) +=
      static_cast<char>(AMQP_FRAME_END);
}

void wire::put_method(amqp_channel_t number, amqp_method_number_t id, const void* arguments) {
  const int size = amqp_encode_method(id, const_cast<void*>(arguments), bytes_of(scratch_));
  if (size < 0)
    throw usage_error{
        fmt::format("a name is too long for {}; keep to {} bytes", name(), longest_short_text)};
  std::array<char, 4> head{};
  put_number(head.data(), id, 4);
  put_frame(AMQP_FRAME_METHOD, number, {head.data(), head.size()},
            {scratch_.data(), static_cast<std::size_t>(size)});
}

void wire::put_content(amqp_channel_t number, std::string_view properties, std::string_view body) {
  std::array<char, 12> head{0, AMQP_BASIC_CLASS};
  put_number(&head[4], body.size(), 8);
  put_frame(AMQP_FRAME_HEADER, number, {head.data(), head.size()}, properties);
  for (std::size_t done = 0; done < body.size(); done += room_in_frame())
    put_frame(AMQP_FRAME_BODY, number, {}, body.substr(done, room_in_frame()));
  if (socket_.output().size() >= flush_size && !socket_.has_unsent())
    flush();
}

void wire::flush() {
  if (failure_ || socket_.output().empty())
    return;
  try {
    socket_.flush();
  } catch (const error&) {
    // The thread fails too, but first reads the reason that the broker may have given.
  }
  if (socket_.has_unsent())
    rouse();
}

void wire::await(std::unique_lock<std::mutex>& held, instant deadline,
                 const std::function<bool()>& satisfied) {
  flush();
  if (dozing_)
    rouse();
  const auto began = steady_now();
  awaited_ = &satisfied;
  changed_.wait_until(held, deadline, [&] { return failure_ || satisfied(); });
  awaited_ = nullptr;
  if (satisfied())
    return;
  check();
  if (is_blocked())
    throw unavailable{fmt::format("{} blocks publishers ({}), so a send timed out; free memory or "
                                  "disk there, or read its queues down",
                                  name(), blocked_by_)};
  const unavailable late{fmt::format("{} did not answer in time; check that it is up{}, or raise "
                                     "mailroom.messaging.timeout",
                                     name(), socket_.scheme_advice())};
  // A broker that is only slow keeps its connection, and we the messages that we hold.
  if (heard_at_ < began && deadline - began >= 100ms)
    fail(std::make_exception_ptr(late));
  throw unavailable{late};
}

void wire::rouse() const {
  ::eventfd_write(bell_.get(), 1);
}

void wire::run(const std::stop_token& stop) {
  const std::stop_callback on_stop{stop, [this] { rouse(); }};
  std::size_t lately = 0;
  instant since{};
  auto held = lock();
  try {
    while (!stop.stop_requested() && !failure_) {
      const auto next_beat = keep_heartbeat();
      if (const auto now = steady_now(); lately >= flood || now > since + 2 * doze) {
        dozing_ = std::exchange(lately, 0) >= flood && awaited_ == nullptr;
        since = now;
      }
      const auto events = static_cast<short>(socket_.has_unsent() ? POLLIN | POLLOUT : POLLIN);
      std::array watched{pollfd{bell_.get(), POLLIN, 0}, pollfd{socket_.number(), events, 0}};
      const bool dozes = dozing_;
      held.unlock();
      ::poll(watched.data(), dozes ? 1 : 2,
             dozes ? static_cast<int>(doze.count()) : net::milliseconds_until(next_beat));
      if (eventfd_t rings = 0; watched[0].revents != 0)
        ::eventfd_read(bell_.get(), &rings);
      held.lock();
      dozing_ = false;
      if (stop.stop_requested() || failure_)
        break;

      lately += read();
      socket_.flush();
      if (awaited_ != nullptr && (*awaited_)()) {
        // Or the caller would wake only to wait for the lock.
        held.unlock();
        changed_.notify_all();
        held.lock();
      }
    }
  } catch (const std::exception&) {
    fail(std::current_exception());
  }
}

/// Returns when it is next due.
instant wire::keep_heartbeat() {
  const auto now = steady_now();
  if (heartbeat_ == duration::zero())
    return now + 1h;
  const auto give_up_at = heard_at_ + 2 * heartbeat_;
  if (now >= give_up_at)
    throw unavailable{fmt::format("{} has been silent for twice mailroom.amqp.heartbeat; "
                                  "check that it is up, and the network",
                                  name())};
  if (now >= beat_at_) {
    beat_at_ = now + heartbeat_ / 2;
    put_frame(AMQP_FRAME_HEARTBEAT, 0, {}, {});
    socket_.flush();
  }
  return std::min(beat_at_, give_up_at);
}

/// Returns how many messages came for consumers.
std::size_t wire::read() {
  std::size_t delivered = 0;
  // Enough for what gathers in a doze, and little enough to leave the lock to others soon.
  for (int reads = 0; reads < 4; ++reads) {
    auto bytes = socket_.receive();
    const bool more = bytes.size() >= 64 << 10;
    if (!bytes.empty())
      heard_at_ = steady_now();
    while (!bytes.empty()) {
      amqp_frame_t frame;
      const int used = amqp_handle_input(codec_.get(), bytes_of(bytes), &frame);
      if (used < 0 || frame.frame_type == 'A')
        throw unavailable{fmt::format("{} does not speak AMQP 0-9-1; check that the port is "
                                      "RabbitMQ's{}",
                                      name(), socket_.scheme_advice())};
      bytes.remove_prefix(static_cast<std::size_t>(used));
      if (frame.frame_type != 0 && dispatch(frame))
        ++delivered;
    }
    if (!more)
      break;
  }
  for (const auto& [number, sink] : channels_)
    if (sink != nullptr)
      sink->look_again();
  return delivered;
}

bool wire::dispatch(const amqp_frame_t& frame) {
  const auto id = frame.frame_type == AMQP_FRAME_METHOD ? frame.payload.method.id : 0;
  const auto found = channels_.find(frame.channel);
  auto* const sink = found == channels_.end() ? nullptr : found->second;
  if (frame.channel == 0 && id != 0) {
    accept_own(frame.payload.method);
  } else if (id == AMQP_CHANNEL_CLOSE_METHOD) {
    const amqp_channel_close_ok_t agreed{};
    put_method(frame.channel, AMQP_CHANNEL_CLOSE_OK_METHOD, &agreed);
  } else if (id == AMQP_CHANNEL_CLOSE_OK_METHOD && sink == nullptr) {
    channels_.erase(frame.channel);
  }
  const bool delivered = sink != nullptr && sink->accept(frame);
  if (sink == nullptr || sink->is_between_messages())
    amqp_maybe_release_buffers_on_channel(codec_.get(), frame.channel);
  return delivered;
}

void wire::accept_own(const amqp_method_t& method) {
  last_own_method_ = method.id;
  if (method.id == AMQP_CONNECTION_TUNE_METHOD) {
    offered_ = *static_cast<const amqp_connection_tune_t*>(method.decoded);
    amqp_tune_connection(codec_.get(), 0, largest_frame_read(offered_.frame_max), 0);
  } else if (method.id == AMQP_CONNECTION_BLOCKED_METHOD) {
    blocked_by_ = view_of(static_cast<const amqp_connection_blocked_t*>(method.decoded)->reason);
  } else if (method.id == AMQP_CONNECTION_UNBLOCKED_METHOD) {
    blocked_by_.clear();
  } else if (method.id == AMQP_CONNECTION_CLOSE_METHOD) {
    const amqp_connection_close_ok_t agreed{};
    put_method(0, AMQP_CONNECTION_CLOSE_OK_METHOD, &agreed);
    flush();
    throw_closed(*static_cast<const amqp_connection_close_t*>(method.decoded));
  }
}

void wire::throw_closed(const amqp_connection_close_t& notice) const {
  const auto text = view_of(notice.reply_text);
  if (notice.reply_code == AMQP_ACCESS_REFUSED)
    throw needs_repair{fmt::format("{} refused the user name or password; check them in the URL "
                                   "(it said: {})",
                                   name(), text)};
  if (notice.reply_code == AMQP_NOT_ALLOWED)
    throw needs_repair{fmt::format("{} refused the connection: {}; check the virtual host in the "
                                   "URL's path, and the user's permissions on it",
                                   name(), text)};
  throw unavailable{fmt::format("{} closed the connection: {}; check its log", name(), text)};
}

void wire::fail(std::exception_ptr cause) {
  if (failure_)
    return;
  failure_ = std::move(cause);
  // At once, so that the broker takes back what was delivered here.
  ::shutdown(socket_.number(), SHUT_RDWR);
  for (const auto& [number, sink] : channels_)
    if (sink != nullptr)
      sink->look_again();
  changed_.notify_all();
}

} // namespace mailroom::amqp
