#pragma once

// Part of http_server.cpp, the one file that compiles Asio and Beast.

#include "operations/http_limits.hpp"
#include "operations/http_stream.hpp"

#include <mailroom/clock.hpp>
#include <mailroom/http_server.hpp>
#include <mailroom/log.hpp>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/format.h>

#include <optional>
#include <variant>

namespace mailroom::detail {

namespace beast = boost::beast;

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
  /// Cuts off the slowest readers, until `unsent` has room for this much more.
  virtual void make_room_to_send(std::size_t bytes) = 0;

  const http_limits limits;
  std::size_t buffered = 0;
  std::size_t unsent = 0;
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
  http_connection(http_host& host, std::uint64_t id, http_socket socket, asio::ssl::context* tls)
      : host_{host}, id_{id}, stream_{std::make_shared<http_stream>(std::move(socket), tls)} {}

  void start() {
    enter(phase::idle, host_.limits.timeout);
    stream_->greet(step(
        [](http_connection& self, std::size_t) { self.await_request(self.host_.limits.timeout); }));
  }

  std::uint64_t requests() const { return requests_; }
  bool is_handling() const { return phase_ == phase::handling; }
  /// The server waits for the client.
  bool has_turn() const { return !is_handling(); }
  bool is_writing() const { return phase_ == phase::writing; }
  bool owes_response() const { return is_handling() || is_writing(); }

  /// The earliest goes when room is needed. One that has been admitted gets a head start.
  instant last_useful() const { return useful_at_ + std::chrono::seconds{requests_ > 0 ? 1 : 0}; }

  void respond(std::uint64_t request, const http_response& response) {
    if (is_handling() && request == requests_)
      write(response, parser_->get().keep_alive() && !host_.draining);
  }

  void check_time(instant now) {
    if (is_handling() || now < deadline_)
      return;
    if (phase_ == phase::reading)
      stream_->mention(on_the_wire(http_error(408, "the request came too slowly"), false, true));
    close();
  }

  void close() {
    const auto kept = shared_from_this();
    stream_->close();
    hold(0);
    owe(0);
    host_.forget(id_);
  }

private:
  enum class phase { idle, reading, handling, writing, leaving };

  static constexpr std::size_t slowest_bytes_a_ms = 16;

  void hold(std::size_t bytes) { host_.buffered += bytes - std::exchange(held_, bytes); }
  void owe(std::size_t bytes) { host_.unsent += bytes - std::exchange(owed_, bytes); }

  /// Goes on with `next` after a read or write, unless that failed or the connection has closed.
  template <class Next>
  http_stream::completion step(Next next) {
    return [self = shared_from_this(), next](beast::error_code failed, std::size_t size) {
      if (failed || !self->stream_->is_open())
        return self->close();
      next(*self, size);
    };
  }

  /// A client that has moved on from byte `from` to byte `to` has earned more time. What a quick
  /// start has earned cannot be saved up for a stall.
  void note_progress(std::size_t from, std::size_t to) {
    if (const duration earned{to / slowest_bytes_a_ms - from / slowest_bytes_a_ms};
        earned > duration::zero()) {
      useful_at_ = steady_now();
      deadline_ = std::min(deadline_ + earned, useful_at_ + host_.limits.timeout);
    }
  }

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
    stream_->read(input_.prepare(room), step([](http_connection& self, std::size_t size) {
                    if (self.phase_ == phase::leaving)
                      return self.read();
                    self.input_.commit(size);
                    self.parse();
                  }));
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

  /// These three return false if they refused the request.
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

    // Taken now, so that no trailer can pass for a header.
    request_ = {.query = std::string{target.substr(std::min(mark + 1, target.size()))}};
    request_.headers.reserve(8);
    for (const auto& field : head) {
      auto& name = request_.headers.emplace_back(field.name_string(), field.value()).first;
      for (auto& letter : name)
        letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    if (const auto refusal = route_->screen ? route_->screen(request_) : std::nullopt)
      return write(*refusal, false), false;
    if (!fits_route(parser_->content_length().value_or(0)))
      return false;
    ++requests_;
    if (beast::iequals(head[beast::http::field::expect], "100-continue"))
      stream_->mention("HTTP/1.1 100 Continue\r\n\r\n");
    return true;
  }

  bool fits_route(std::uint64_t size) {
    if (!route_->largest_body || size <= *route_->largest_body)
      return true;
    write(http_error(413, fmt::format("this path takes at most {} bytes", *route_->largest_body)),
          false);
    return false;
  }

  bool count_body() {
    const auto size = parser_->get().body().size();
    if (!fits_route(size))
      return false;
    note_progress(held_, size);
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
    const auto sent = stream_->write_at_once(output_);
    if (sent < output_.size()) {
      host_.make_room_to_send(output_.size());
      owe(output_.size());
    }
    enter(phase::writing, host_.limits.timeout);
    write_rest(sent, keep_alive);
  }

  void write_rest(std::size_t sent, bool keep_alive) {
    if (sent < output_.size())
      return stream_->write(asio::buffer(output_) + sent,
                            step([sent, keep_alive](http_connection& self, std::size_t more) {
                              self.note_progress(sent, sent + more);
                              self.write_rest(sent + more, keep_alive);
                            }));
    std::string{}.swap(output_);
    owe(0);
    if (keep_alive)
      return await_request(host_.limits.idle_timeout);
    // Closing with input unread would reset the connection, and the response could be lost.
    enter(phase::leaving, std::chrono::seconds{2});
    stream_->end_output(step([](http_connection& self, std::size_t) { self.read(); }));
  }

  http_host& host_;
  std::uint64_t id_;
  std::shared_ptr<http_stream> stream_;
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
  std::size_t owed_ = 0;       // Our share of host_.unsent.
};

} // namespace mailroom::detail
