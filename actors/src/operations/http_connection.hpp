#pragma once

// Part of http_server.cpp, the one file that compiles Asio and Beast.

#include "operations/http_limits.hpp"

#include <mailroom/clock.hpp>
#include <mailroom/http_server.hpp>
#include <mailroom/log.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/format.h>

#include <optional>
#include <variant>

namespace mailroom::detail {

namespace asio = boost::asio;
namespace beast = boost::beast;

using http_socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

/// What a connection needs of its server.
class http_host {
public:
  explicit http_host(const settings& from) : limits{from} {}
  virtual ~http_host() = default;
  http_host(const http_host&) = delete;
  http_host& operator=(const http_host&) = delete;

  /// The route that may take the request, or else the refusal.
  using admission = std::variant<std::shared_ptr<const http_route>, http_response>;
  virtual admission admit(std::string_view method, std::string_view path,
                          std::string_view authorization) = 0;
  virtual http_responder responder_for(std::uint64_t connection, std::uint64_t request) = 0;
  virtual void forget(std::uint64_t connection) = 0;

  const http_limits limits;
  std::size_t buffered = 0;
  bool draining = false;
};

/// Beast's serializer would cost as much as all the rest of a small request.
inline std::string on_the_wire(const http_response& response, bool keep_alive, bool with_body) {
  const std::string_view reason =
      beast::http::obsolete_reason(static_cast<beast::http::status>(response.status));
  std::string text;
  text.reserve(200 + response.body.size());
  fmt::format_to(std::back_inserter(text), "HTTP/1.1 {} {}\r\nContent-Length: {}\r\n",
                 response.status, reason, response.body.size());
  const auto add = [&](std::string_view name, std::string_view value) {
    const auto is_one_line = [](std::string_view part) {
      return std::ranges::none_of(part, [](unsigned char byte) { return byte < ' '; });
    };
    if (is_one_line(name) && is_one_line(value))
      text.append(name).append(": ").append(value).append("\r\n");
  };
  add("Content-Type", response.content_type);
  add("Connection", keep_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : response.headers)
    add(name, value);
  return text.append("\r\n").append(with_body ? std::string_view{response.body} : "");
}

/// One client, served a request at a time. It has no timer: the server calls check_time().
class http_connection : public std::enable_shared_from_this<http_connection> {
public:
  http_connection(http_host& host, std::uint64_t id, http_socket socket)
      : host_{host}, id_{id}, socket_{std::move(socket)} {}

  void start() { await_request(host_.limits.timeout); }

  std::uint64_t requests() const { return requests_; }
  bool is_handling() const { return phase_ == phase::handling; }
  bool owes_response() const { return is_handling() || phase_ == phase::writing; }

  /// The earliest goes when room is needed. One that has been admitted gets a head start.
  instant last_useful() const { return useful_at_ + std::chrono::seconds{requests_ > 0 ? 1 : 0}; }

  void respond(std::uint64_t request, const http_response& response) {
    if (is_handling() && request == requests_)
      write(response, parser_->get().keep_alive() && !host_.draining);
  }

  void check_time(instant now) {
    if (is_handling() || now < deadline_)
      return;
    if (beast::error_code ignored; phase_ == phase::reading)
      socket_.write_some(
          asio::buffer(on_the_wire(http_error(408, "the request came too slowly"), false, true)),
          ignored);
    close();
  }

  void close() {
    const auto kept = shared_from_this();
    beast::error_code ignored;
    socket_.close(ignored);
    hold(0);
    host_.forget(id_);
  }

private:
  enum class phase { idle, reading, handling, writing, leaving };

  static constexpr std::size_t slowest_bytes_a_ms = 16;

  void hold(std::size_t bytes) { host_.buffered += bytes - std::exchange(held_, bytes); }

  void enter(phase next, duration within) {
    phase_ = next;
    useful_at_ = steady_now();
    deadline_ = useful_at_ + within;
  }

  void await_request(duration within) {
    enter(phase::idle, within);
    route_.reset();
    parser_.emplace();
    parser_->header_limit(static_cast<std::uint32_t>(host_.limits.head));
    parser_->body_limit(host_.limits.body);
    parse();
  }

  void read() {
    const std::size_t room = route_ || phase_ == phase::leaving ? 64 << 10 : 4 << 10;
    socket_.async_read_some(input_.prepare(room), [self = shared_from_this()](
                                                      beast::error_code failed, std::size_t size) {
      if (failed || !self->socket_.is_open())
        return self->close();
      if (self->phase_ == phase::leaving)
        return self->read();
      self->input_.commit(size);
      self->parse();
    });
  }

  void parse() {
    while (input_.size() > 0) {
      if (phase_ == phase::idle)
        enter(phase::reading, host_.limits.timeout);
      beast::error_code failed;
      input_.consume(parser_->put(input_.data(), failed));
      if (failed == beast::http::error::need_more && input_.size() <= host_.limits.head)
        break;
      if (failed)
        return write(refusal_for(failed), false);
      if (parser_->is_header_done() && !(route_ ? count_body() : admit()))
        return;
      if (parser_->is_done())
        return handle();
    }
    read();
  }

  http_response refusal_for(beast::error_code failed) const {
    using beast::http::error;
    if (failed == error::body_limit)
      return http_error(413, fmt::format("the body is over mailroom.limits.payload ({} bytes)",
                                         host_.limits.body));
    if (failed == error::header_limit || failed == error::need_more)
      return http_error(431, fmt::format("the headers are over {} bytes", host_.limits.head));
    return http_error(400, "this is not HTTP/1.1: " + failed.message());
  }

  /// These two return false if they refused the request.
  bool admit() {
    const auto& head = parser_->get();
    const std::string_view target = head.target();
    const auto mark = std::min(target.find('?'), target.size());
    auto admitted = host_.admit(head.method_string(), target.substr(0, mark),
                                head[beast::http::field::authorization]);
    // Beast would read such a body as the next request.
    if (head.count(beast::http::field::transfer_encoding) > 0 && !parser_->chunked())
      admitted = http_error(400, "send the body with Content-Length, or chunked");
    if (const auto* refusal = std::get_if<http_response>(&admitted))
      return write(*refusal, false), false;
    route_ = std::get<0>(std::move(admitted));
    ++requests_;

    // Taken now, so that no trailer can pass for a header.
    request_ = {.query = std::string{target.substr(std::min(mark + 1, target.size()))}};
    request_.headers.reserve(8);
    for (const auto& field : head) {
      auto& name = request_.headers.emplace_back(field.name_string(), field.value()).first;
      for (auto& letter : name)
        letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    if (beast::error_code ignored; beast::iequals(head[beast::http::field::expect], "100-continue"))
      socket_.write_some(asio::buffer(std::string_view{"HTTP/1.1 100 Continue\r\n\r\n"}), ignored);
    return true;
  }

  bool count_body() {
    const auto size = parser_->get().body().size();
    if (const duration earned{size / slowest_bytes_a_ms - held_ / slowest_bytes_a_ms};
        earned > duration::zero()) {
      // Time that a quick start has earned cannot be saved up for a stall.
      useful_at_ = steady_now();
      deadline_ = std::min(deadline_ + earned, useful_at_ + host_.limits.timeout);
    }
    hold(size);
    if (host_.buffered - size <= host_.limits.buffered)
      return true;
    write(http_error(503, "too many bytes are on their way in; try again"), false);
    return false;
  }

  void handle() {
    phase_ = phase::handling;
    request_.body = std::move(parser_->get().body());
    const auto responder = host_.responder_for(id_, requests_);
    try {
      route_->handle(std::move(request_), responder);
    } catch (const std::exception& cause) {
      log::error(fmt::format("{} {}: {}", route_->method, route_->path, cause.what()));
      responder(http_error(500, "the request failed; see the server's log"));
    }
  }

  void write(const http_response& response, bool keep_alive) {
    output_ = on_the_wire(response, keep_alive, parser_->get().method() != beast::http::verb::head);
    parser_.reset();
    hold(0);
    enter(phase::writing, host_.limits.timeout + duration{output_.size() / slowest_bytes_a_ms});
    beast::error_code failed;
    write_rest(socket_.write_some(asio::buffer(output_), failed), keep_alive);
  }

  void write_rest(std::size_t sent, bool keep_alive) {
    if (sent < output_.size())
      return socket_.async_write_some(asio::buffer(output_) + sent,
                                      [self = shared_from_this(), sent,
                                       keep_alive](beast::error_code failed, std::size_t more) {
                                        if (failed || !self->socket_.is_open())
                                          return self->close();
                                        self->write_rest(sent + more, keep_alive);
                                      });
    output_ = std::string{};
    if (keep_alive)
      return await_request(host_.limits.idle_timeout);
    // Closing with input unread would reset the connection, and the response could be lost.
    enter(phase::leaving, std::chrono::seconds{2});
    beast::error_code ignored;
    socket_.shutdown(http_socket::shutdown_send, ignored);
    read();
  }

  http_host& host_;
  std::uint64_t id_;
  http_socket socket_;
  beast::flat_buffer input_;
  std::optional<beast::http::request_parser<beast::http::string_body>> parser_;
  std::shared_ptr<const http_route> route_;
  http_request request_;
  std::string output_;
  phase phase_ = phase::idle;
  instant useful_at_;
  instant deadline_;
  std::uint64_t requests_ = 0; // Admitted.
  std::size_t held_ = 0;       // Our share of host_.buffered.
};

} // namespace mailroom::detail
