#pragma once

#include "cli/terminal.hpp"

#include <mailroom/console.hpp>
#include <mailroom/descriptor.hpp>
#include <mailroom/mailroom.hpp>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include <random>

#include <netinet/in.h>

namespace mailroom::test {

/// Asks until it holds. What is served can only be polled.
inline void eventually(const std::function<bool()>& holds) {
  for (const auto limit = std::chrono::steady_clock::now() + deadline; !holds();) {
    if (std::chrono::steady_clock::now() > limit)
      FAIL("it never came about");
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
  }
}

struct http_reply {
  int status = 0; // 0 if the connection ended first.
  std::string head;
  std::string body;

  boost::json::value json() const { return boost::json::parse(body); }
  boost::json::value at(std::string_view pointer) const { return json().at_pointer(pointer); }
};

/// A connection over which a test may say anything.
class http_line {
public:
  explicit http_line(int port) {
    const timeval limit{.tv_sec = deadline.count() / 1000};
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    const sockaddr_in to{
        AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK)}};
    REQUIRE(::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0);
  }

  http_line& say(const std::string& text) {
    ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
    return *this;
  }

  void await_first_byte() {
    char first = 0;
    REQUIRE(::recv(socket_.get(), &first, 1, MSG_PEEK) == 1);
  }

  /// All that comes until the server ends the connection, which it must.
  http_reply hear() {
    std::string text;
    std::string part(1 << 16, '\0');
    ssize_t size = 0;
    while ((size = ::read(socket_.get(), part.data(), part.size())) > 0)
      text.append(part.data(), static_cast<std::size_t>(size));
    REQUIRE((size == 0 || errno == ECONNRESET));
    const auto end = text.find("\r\n\r\n");
    if (end == std::string::npos)
      return {};
    return {std::stoi(text.substr(9)), text.substr(0, end + 2), text.substr(end + 4)};
  }

private:
  descriptor socket_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

inline int port_in(const std::string& url) {
  return std::stoi(url.substr(url.find("127.0.0.1:") + 10));
}

/// Each of `headers` ends in CRLF.
inline http_reply ask_port(int port, const std::string& line, const std::string& headers = "",
                           const std::string& body = "") {
  return http_line{port}
      .say(line + " HTTP/1.1\r\nHost: 127.0.0.1:" + std::to_string(port) +
           "\r\nConnection: close\r\n" + headers +
           "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body)
      .hear();
}

inline const std::string bearer = "Authorization: Bearer open+sesame\r\n";

/// An app and its console, on SQLite or on the server that scripts/with-server runs.
class served : public terminal {
public:
  using assignments = std::vector<settings::assignment>;

  const std::string q = "q" + std::to_string(std::random_device{}());
  const char* const server_url =
      std::getenv("SERVER_CONTROL") != nullptr ? std::getenv("MAILROOM_MESSAGING_URL") : nullptr;
  std::optional<mailroom::app> app;
  std::optional<mailroom::console> console;
  int port = 0;

  settings settings_with(const assignments& more) const {
    assignments all{
        {"mailroom.messaging.url", server_url ? server_url : "sqlite:" + folder / "mailroom.db"},
        {"mailroom.http.address", "127.0.0.1:0"},
        {"mailroom.http.token", "open+sesame"}};
    for (const auto& next : more) {
      std::erase_if(all, [&](const auto& old) { return old.first == next.first; });
      all.push_back(next);
    }
    return settings::load({.flags = all});
  }

  void open(const assignments& more = {}) {
    console.reset();
    app.emplace(settings_with(more));
    console.emplace(*app).start();
    port = port_in(console->server().url());
  }

  http_reply get(const std::string& target, const std::string& headers = bearer) const {
    return ask_port(port, "GET " + target, headers);
  }

  http_reply post(const std::string& path, const boost::json::object& body,
                  const std::string& headers = bearer) const {
    return ask_port(port, "POST " + path, headers, boost::json::serialize(body));
  }

  /// Asks until the answer is as wanted.
  http_reply await(const std::string& target,
                   const std::function<bool(const http_reply&)>& is_wanted) const {
    http_reply last;
    eventually([&] { return is_wanted(last = get(target)); });
    return last;
  }

  http_reply await_text(const std::string& target, const std::string& text) const {
    INFO(target << " should hold " << text);
    return await(target, [&](const http_reply& got) { return got.body.find(text) != text.npos; });
  }
};

} // namespace mailroom::test
