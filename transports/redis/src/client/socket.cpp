// The only file that includes Asio, which is slow to compile.

#include "client/socket.hpp"

#include <mailroom/error.hpp>

#include <utility> // Asio 1.81 uses std::exchange.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>
#include <fmt/format.h>
#include <openssl/x509v3.h>

#include <fcntl.h>

#include <future>
#include <list>
#include <thread>

namespace mailroom::redis {
namespace {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

struct resolution {
  error_code failure;
  std::vector<tcp::endpoint> endpoints;
};

/// Nothing can cancel getaddrinfo, so it runs on a thread that can be left behind.
std::future<resolution> resolve_apart(const address& peer) {
  std::packaged_task<resolution()> task{[peer] {
    asio::io_context io;
    resolution found;
    for (const auto& entry : tcp::resolver{io}.resolve(
             peer.host, std::to_string(peer.port), tcp::resolver::numeric_service, found.failure))
      found.endpoints.push_back(entry.endpoint());
    return found;
  }};
  auto result = task.get_future();
  std::thread{std::move(task)}.detach();
  return result;
}

ssl::context make_context(const tls_files& files) {
  ssl::context context{ssl::context::tls_client};
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.set_verify_mode(ssl::verify_peer);
  // Or OpenSSL would ask at the terminal.
  context.set_password_callback([](std::size_t, auto) { return std::string{}; });

  error_code failure;
  const auto check = [&](std::string_view what, const std::string& path) {
    if (failure)
      throw needs_repair{fmt::format("cannot use the {} in '{}': {}; give a PEM file with no "
                                     "passphrase, and the key that belongs to the certificate",
                                     what, path, failure.message())};
  };
  if (files.ca.empty())
    context.set_default_verify_paths(failure);
  else
    context.load_verify_file(files.ca, failure);
  check("certificate authority", files.ca);
  if (!files.certificate.empty()) {
    context.use_certificate_chain_file(files.certificate, failure);
    check("certificate", files.certificate);
    const auto& key = files.key.empty() ? files.certificate : files.key;
    context.use_private_key_file(key, ssl::context::pem, failure);
    check("key", key);
  }
  return context;
}

} // namespace

class socket::stream {
public:
  stream(const socket_options& options, instant deadline)
      : name_{options.name}, stops_{options.stops} {
    for (const auto& stop : stops_)
      on_stop_.emplace_back(stop, [this] { io_.stop(); });
    error_code not_numeric;
    const auto numeric = asio::ip::make_address(options.peer.host, not_numeric);
    connect(not_numeric ? resolve(options.peer, deadline)
                        : std::vector{tcp::endpoint{numeric, options.peer.port}},
            deadline);
    if (options.tls)
      shake_hands(*options.tls, options.peer.host, !not_numeric, deadline);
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
    return heard_ || !connected_ ? ""
           : tls_                ? " and speaks TLS (if not, write redis://)"
                                 : " and does not expect TLS (if so, write rediss://)";
  }

  void check(const error_code& failure) const {
    if (!failure)
      return;
    if (failure.category() == asio::error::get_ssl_category() && !heard_)
      throw needs_repair{fmt::format("TLS with {} failed: {}; check that the port speaks TLS, and "
                                     "give a cert-file and key-file that it trusts",
                                     name_, failure.message())};
    throw unavailable{fmt::format("{} {}: {}; check that it is up{}",
                                  connected_ ? "lost the connection to" : "cannot connect to",
                                  name_, failure.message(), scheme_advice())};
  }

  std::vector<tcp::endpoint> resolve(const address& peer, instant deadline) const {
    auto pending = resolve_apart(peer);
    while (pending.wait_for(10ms) != std::future_status::ready) {
      check_stops();
      if (steady_now() >= deadline)
        throw unavailable{fmt::format("the name of {} was not resolved in time; check DNS", name_)};
    }
    auto found = pending.get();
    if (found.failure)
      throw unavailable{fmt::format("cannot find {}: {}; check the host in the URL", name_,
                                    found.failure.message())};
    return std::move(found.endpoints);
  }

  void connect(const std::vector<tcp::endpoint>& endpoints, instant deadline) {
    auto left = std::ssize(endpoints);
    for (const auto& endpoint : endpoints) {
      const auto share = steady_now() + (deadline - steady_now()) / left--;
      tcp_.open(endpoint.protocol(), written_.failure);
      if (written_.failure)
        continue;
      ::fcntl(tcp_.native_handle(), F_SETFD, FD_CLOEXEC);
      tcp_.async_connect(endpoint, begin(written_));
      if (await(written_, share, false) && !written_.failure)
        break;
      error_code ignored;
      tcp_.close(ignored);
      if (!written_.over) {
        await(written_, instant::max(), false);
        written_.failure = asio::error::timed_out;
      }
    }
    check(written_.failure);
    connected_ = true;
    tcp_.set_option(tcp::no_delay{true}, written_.failure);
    check(written_.failure);
  }

  void shake_hands(const tls_files& files, const std::string& host, bool numeric,
                   instant deadline) {
    auto* session = tls_.emplace(tcp_, context_.emplace(make_context(files))).native_handle();
    const bool named = numeric
                           ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str())
                           : SSL_set1_host(session, host.c_str()) &&
                                 SSL_set_tlsext_host_name(session, host.c_str());
    if (!named)
      throw needs_repair{fmt::format("no certificate can name {}; check the URL", name_)};
    tls_->async_handshake(ssl::stream_base::client, begin(written_));
    if (!await(written_, deadline, false))
      time_out();
    if (const auto verdict = SSL_get_verify_result(session); verdict != X509_V_OK)
      throw needs_repair{fmt::format("the certificate of {} is not trusted: {}; name its authority "
                                     "in ca-file, and use a host name that it lists",
                                     name_, X509_verify_cert_error_string(verdict))};
    check(written_.failure);
  }

  std::string name_;
  std::vector<std::stop_token> stops_;
  std::array<char, 64 * 1024> input_;
  operation written_; // Also a connect or a handshake.
  operation read_;
  bool reading_ = false;
  bool connected_ = false;
  bool heard_ = false;
  std::atomic<bool> interrupted_ = false;
  asio::io_context io_{1};
  tcp::socket tcp_{io_};
  std::optional<ssl::context> context_;
  std::optional<ssl::stream<tcp::socket&>> tls_;
  std::list<std::stop_callback<std::function<void()>>> on_stop_;
};

std::string address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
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
