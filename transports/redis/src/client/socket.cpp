// The only file that includes Asio, which is slow to compile.

#include "client/socket.hpp"

#include <mailroom/error.hpp>
#include <mailroom/net/dial.hpp>

#include <utility> // Asio 1.81 uses std::exchange.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>
#include <fmt/format.h>

#include <list>

namespace mailroom::redis {
namespace {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using asio::ip::tcp;
using boost::system::error_code;

} // namespace

class socket::stream {
public:
  stream(const socket_options& options, instant deadline)
      : name_{options.name}, stops_{options.stops} {
    for (const auto& stop : stops_)
      on_stop_.emplace_back(stop, [this] { io_.stop(); });
    connect(options.peer, deadline);
    if (options.tls)
      shake_hands(*options.tls, options.peer.host, deadline);
  }

  void write(std::string_view bytes, instant deadline) {
    check_stops();
    const auto buffer = asio::buffer(bytes.data(), bytes.size());
    if (tls_)
      asio::async_write(*tls_, buffer, begin(written_));
    else
      asio::async_write(tcp_, buffer, begin(written_));
    if (!await(written_, deadline, false))
      time_out();
    check(written_.failure);
  }

  std::string_view read(instant deadline) {
    // A read that was given up stays under way, since cancelling one would break a TLS stream.
    if (!std::exchange(reading_, true)) {
      if (tls_)
        tls_->async_read_some(asio::buffer(input_), begin(read_));
      else
        tcp_.async_read_some(asio::buffer(input_), begin(read_));
    }
    if (!await(read_, deadline, true))
      return {};
    reading_ = false;
    check(read_.failure);
    heard_ = true;
    return {input_.data(), read_.size};
  }

  void interrupt() {
    interrupted_ = true;
    io_.stop();
  }

  [[noreturn]] void time_out() const {
    throw unavailable{fmt::format("{} did not answer in time; check that it is up{}, or raise "
                                  "mailroom.messaging.timeout",
                                  name_, scheme_advice())};
  }

private:
  struct operation {
    bool over = false;
    error_code failure{};
    std::size_t size = 0;
  };

  struct completion {
    operation* result;

    void operator()(const error_code& failure, std::size_t size = 0) const {
      *result = {true, failure, size};
    }
  };

  static completion begin(operation& result) {
    result = {};
    return {&result};
  }

  bool await(const operation& awaited, instant deadline, bool interruptible) {
    while (!awaited.over) {
      // First, so that a stop which comes after the checks is not forgotten.
      io_.restart();
      check_stops();
      if ((interruptible && interrupted_.exchange(false)) || steady_now() >= deadline)
        return false;
      io_.run_one_until(deadline);
    }
    return true;
  }

  void check_stops() const {
    for (const auto& stop : stops_)
      if (stop.stop_requested())
        throw unavailable{fmt::format("{} is no longer the primary; wait for the next", name_)};
  }

  std::string_view scheme_advice() const {
    return heard_ ? ""
           : tls_ ? " and speaks TLS (if not, write redis://)"
                  : " and does not expect TLS (if so, write rediss://)";
  }

  void check(const error_code& failure) const {
    if (!failure)
      return;
    if (failure.category() == asio::error::get_ssl_category() && !heard_)
      net::fail_handshake(name_, failure.message());
    throw unavailable{fmt::format("lost the connection to {}: {}; check that it is up{}", name_,
                                  failure.message(), scheme_advice())};
  }

  void connect(const address& peer, instant deadline) {
    auto opened = net::dial(peer.host, peer.port, name_, deadline, [this] { check_stops(); });
    // The family matters only to calls that ask for an address.
    tcp_.assign(tcp::v4(), opened.get(), written_.failure);
    check(written_.failure);
    opened.release();
  }

  void shake_hands(const net::tls_files& files, const std::string& host, instant deadline) {
    tls_.emplace(tcp_, net::begin_tls(files, host, name_).release());
    tls_->async_handshake(ssl::stream_base::client, begin(written_));
    if (!await(written_, deadline, false))
      time_out();
    net::require_trusted(tls_->native_handle(), name_);
    check(written_.failure);
  }

  std::string name_;
  std::vector<std::stop_token> stops_;
  std::array<char, 64 * 1024> input_;
  operation written_; // Also a handshake.
  operation read_;
  bool reading_ = false;
  bool heard_ = false;
  std::atomic<bool> interrupted_ = false;
  asio::io_context io_{1};
  tcp::socket tcp_{io_};
  std::optional<ssl::stream<tcp::socket&>> tls_;
  std::list<std::stop_callback<std::function<void()>>> on_stop_;
};

std::string address::text() const {
  return net::host_and_port(host, port);
}

socket::socket(const socket_options& options, instant deadline)
    : stream_{std::make_unique<stream>(options, deadline)} {}

socket::~socket() = default;

void socket::write(std::string_view bytes, instant deadline) {
  stream_->write(bytes, deadline);
}

std::string_view socket::read(instant deadline) {
  return stream_->read(deadline);
}

void socket::interrupt() {
  stream_->interrupt();
}

void socket::time_out() const {
  stream_->time_out();
}

} // namespace mailroom::redis
