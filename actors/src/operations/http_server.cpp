#include <mailroom/http_server.hpp>

#include "alarm.hpp"
#include "operations/http_connection.hpp"
#include "operations/tokens.hpp"
#include "spawn.hpp"

#include <mailroom/caf.hpp>

#include <boost/asio/post.hpp>
#include <boost/json/serialize.hpp>

#include <charconv>
#include <map>
#include <mutex>
#include <unordered_map>

namespace mailroom {
namespace {

using namespace detail;
using namespace std::chrono_literals;
using asio::ip::tcp;

constexpr auto turn = 100ms;

tcp::endpoint endpoint_of(asio::io_context& io, const std::string& address) {
  const auto colon = address.rfind(':');
  const auto port = address.substr(colon + 1);
  auto host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']'))
    host = host.substr(1, host.size() - 2);
  std::uint16_t number = 0;
  const auto [end, bad_port] = std::from_chars(port.data(), port.data() + port.size(), number);
  beast::error_code failed;
  if (colon != std::string::npos && !host.empty() && host.find('/') == std::string::npos &&
      bad_port == std::errc{} && *end == '\0')
    for (const auto& found : tcp::resolver{io}.resolve(host, port, tcp::resolver::passive, failed))
      return found.endpoint();
  throw usage_error{fmt::format("cannot listen on '{}'; set mailroom.http.address to HOST:PORT, "
                                "such as 127.0.0.1:8780 or 0.0.0.0:8780",
                                address)};
}

/// Carries responses to the server's thread, with one wake-up for all that gather. Responders
/// share it, so it may outlive the server.
struct response_box {
  struct item {
    std::uint64_t connection;
    std::uint64_t request;
    http_response response;
  };

  std::mutex mutex;
  std::vector<item> items;
  std::function<void()> wake;
};

} // namespace

/// Outlives each life of its actor, so a restart keeps the port, the routes and the connections.
class http_server::state : public http_host {
public:
  state(const settings& from, const std::string& wanted) : http_host{from}, tls{from} {
    const auto endpoint = endpoint_of(io_, wanted);
    try {
      acceptor_ = acceptor{io_.get_executor(), endpoint};
    } catch (const boost::system::system_error& cause) {
      throw error{fmt::format("cannot listen on {}: {}; change mailroom.http.address", wanted,
                              cause.code().message())};
    }
    ::fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    const auto bound = acceptor_.local_endpoint();
    const auto host = bound.address().to_string();
    address = fmt::format("{}:{}", bound.address().is_v6() ? "[" + host + "]" : host, bound.port());
    responses_->wake = [this] { asio::post(io_, [this] { write_responses(); }); };
  }

  ~state() override {
    const std::lock_guard lock{responses_->mutex};
    responses_->wake = nullptr;
  }

  server_tls tls;
  std::string address;
  std::atomic<bool> started = false;

  route_id add(http_route route) {
    auto added = std::make_shared<const http_route>(std::move(route));
    const std::lock_guard lock{routes_mutex_};
    std::erase_if(routes_, [&](const auto& old) {
      return old.first == added->path && old.second.route->method == added->method;
    });
    routes_.emplace(added->path, entry{++last_route_, added});
    return last_route_;
  }

  void remove(route_id id) {
    const std::lock_guard lock{routes_mutex_};
    std::erase_if(routes_, [id](const auto& old) { return old.second.id == id; });
  }

  void serve_for(duration time) {
    if (!accepting_ && !draining)
      accept();
    io_.run_for(time);
    for (const auto now = steady_now(); const auto& next : all_connections())
      next->check_time(now);
  }

  void drain() {
    draining = true;
    acceptor_.close();
    const auto owes = [](const auto& next) { return next.second->owes_response(); };
    for (const auto until = steady_now() + limits.drain_time;
         steady_now() < until && std::ranges::any_of(connections_, owes);)
      serve_for(10ms);
    for (const auto& next : all_connections()) {
      next->respond(next->requests(), http_error(503, "the server has stopped; try again"));
      next->close();
    }
  }

private:
  using acceptor = asio::basic_socket_acceptor<tcp, asio::io_context::executor_type>;

  struct entry {
    route_id id;
    std::shared_ptr<const http_route> route;
  };

  admission admit(std::string_view method, std::string_view path,
                  std::string_view authorization) override {
    const auto refusal = [](int status, std::string_view why, http_headers headers) {
      auto response = http_error(status, why);
      response.headers = std::move(headers);
      return response;
    };
    if (draining)
      return http_error(503, "the server is stopping; try again");
    std::string allowed;
    const std::lock_guard lock{routes_mutex_};
    for (auto [next, end] = routes_.equal_range(path); next != end; ++next) {
      const auto& route = next->second.route;
      if (route->method != method && (route->method != "GET" || method != "HEAD"))
        allowed.append(allowed.empty() ? "" : ", ").append(route->method);
      else if (route->token.empty() || bears(authorization, route->token))
        return route;
      else
        return refusal(401, "send the token, as 'Authorization: Bearer TOKEN'",
                       {{"WWW-Authenticate", "Bearer"}});
    }
    return allowed.empty() ? http_error(404, "nothing is served at this path")
                           : refusal(405, "this path takes " + allowed, {{"Allow", allowed}});
  }

  http_responder responder_for(std::uint64_t connection, std::uint64_t request) override {
    return [box = responses_, connection, request](http_response response) {
      const std::lock_guard lock{box->mutex};
      if (!box->wake)
        return;
      box->items.push_back({connection, request, std::move(response)});
      if (box->items.size() == 1)
        box->wake();
    };
  }

  void forget(std::uint64_t connection) override { connections_.erase(connection); }

  void make_room_to_send(std::size_t bytes) override {
    while (unsent > 0 && unsent + bytes > limits.buffered &&
           close_least_useful(&http_connection::is_writing)) {
    }
  }

  void write_responses() {
    std::vector<response_box::item> ready;
    {
      const std::lock_guard lock{responses_->mutex};
      ready.swap(responses_->items);
    }
    for (const auto& next : ready)
      if (const auto found = connections_.find(next.connection); found != connections_.end())
        std::shared_ptr {
          found->second
        } -> respond(next.request, next.response);
  }

  /// A copy, since closing one removes it.
  std::vector<std::shared_ptr<http_connection>> all_connections() const {
    std::vector<std::shared_ptr<http_connection>> all;
    all.reserve(connections_.size());
    for (const auto& [id, next] : connections_)
      all.push_back(next);
    return all;
  }

  /// So clients that are slow or idle cannot keep others out. False if there is none to close.
  bool close_least_useful(bool (http_connection::*among)() const = &http_connection::has_turn) {
    http_connection* least = nullptr;
    for (const auto& [id, next] : connections_)
      if (((*next).*among)() && (least == nullptr || next->last_useful() < least->last_useful()))
        least = next.get();
    if (least != nullptr)
      least->close();
    return least != nullptr;
  }

  /// After a failure, such as a lack of descriptors, the next turn tries again.
  void accept() {
    accepting_ = true;
    acceptor_.async_accept([this](beast::error_code failed, http_socket socket) {
      accepting_ = false;
      if (draining || (failed && (failed != asio::error::no_descriptors || !close_least_useful())))
        return;
      if (!failed)
        welcome(std::move(socket));
      accept();
    });
  }

  void welcome(http_socket socket) {
    beast::error_code ignored;
    ::fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
    socket.non_blocking(true, ignored);
    socket.set_option(tcp::no_delay{true}, ignored);
    // Else the kernel would take megabytes for a client that reads nothing, and hide its pace.
    constexpr int most_unsent = 128 << 10;
    ::setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent,
                 sizeof most_unsent);
    if (connections_.size() >= limits.connections && !close_least_useful()) {
      const auto busy = http_error(503, "all of mailroom.http.max-connections are busy; try again");
      if (!tls.is_on())
        socket.write_some(asio::buffer(on_the_wire(busy, false, true)), ignored);
      socket.shutdown(http_socket::shutdown_send, ignored);
      return;
    }
    const auto id = ++last_connection_;
    const auto added =
        std::make_shared<http_connection>(*this, id, std::move(socket), tls.context());
    connections_.emplace(id, added);
    added->start();
  }

  asio::io_context io_{1};
  asio::executor_work_guard<asio::io_context::executor_type> work_{io_.get_executor()};
  acceptor acceptor_{io_};
  bool accepting_ = false;
  std::unordered_map<std::uint64_t, std::shared_ptr<http_connection>> connections_;
  std::uint64_t last_connection_ = 0;
  std::shared_ptr<response_box> responses_ = std::make_shared<response_box>();
  std::mutex routes_mutex_;
  std::multimap<std::string, entry, std::less<>> routes_;
  route_id last_route_ = 0;
};

namespace {

/// Serves in short turns, between which it hears a request to stop.
class server_actor {
public:
  server_actor(caf::event_based_actor* self, const child_ref&,
               const std::weak_ptr<http_server::state>& server)
      : self_{self}, server_{server.lock()} {}

  caf::behavior behavior() {
    on_stop_request(self_, [this](const caf::exit_msg& request) {
      if (server_)
        server_->drain();
      self_->quit(request.reason);
    });
    if (server_)
      post_to_self(self_, nudge{});
    return {[this](nudge) {
      server_->serve_for(turn);
      post_to_self(self_, nudge{});
    }};
  }

private:
  caf::event_based_actor* self_;
  std::shared_ptr<http_server::state> server_;
};

std::string actor_id(const std::string& address) {
  return "http:" + address;
}

} // namespace

std::string_view http_request::header(std::string_view name) const {
  const auto found = std::ranges::find(headers, name, &http_headers::value_type::first);
  return found == headers.end() ? std::string_view{} : found->second;
}

http_response http_error(int status, std::string_view why) {
  http_response response{
      status,
      fmt::format("{{\"error\":{}}}\n", boost::json::serialize(boost::json::string_view{why}))};
  if (status == 429 || status == 503)
    response.headers.emplace_back("Retry-After", "1");
  return response;
}

http_server::http_server(app& owner, const std::string& address)
    : owner_{owner}, state_{std::make_shared<state>(owner.settings(), address)} {}

void http_server::start() {
  if (state_->started.exchange(true))
    return;
  supervise(owner_, actor_child<server_actor, caf::detached>(actor_id(state_->address),
                                                             state_->limits.drain_time + 1s,
                                                             std::weak_ptr{state_}));
}

http_server::~http_server() {
  tree_of(owner_).remove("actors", actor_id(state_->address)).wait();
}

const std::string& http_server::address() const {
  return state_->address;
}

bool http_server::has_tls() const {
  return state_->tls.is_on();
}

std::string http_server::url() const {
  return (has_tls() ? "https://" : "http://") + address();
}

http_server::route_id http_server::add(http_route route) {
  return state_->add(std::move(route));
}

void http_server::remove(route_id route) {
  state_->remove(route);
}

} // namespace mailroom
