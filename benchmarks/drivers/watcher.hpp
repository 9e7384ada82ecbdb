#pragma once

#include <mailroom/console.hpp>
#include <mailroom/descriptor.hpp>

#include <chrono>
#include <cstdlib>
#include <future>
#include <stdexcept>
#include <string>

#include <netinet/in.h>

namespace bench {

/// Asks what an open console and Prometheus ask, from the first moment and then every second.
class watcher {
public:
  /// Call it before the app is made.
  static void choose_settings() {
    ::setenv("MAILROOM_HTTP_ADDRESS", "127.0.0.1:0", 1);
    ::setenv("MAILROOM_HTTP_TOKEN", "bench", 1);
  }

  explicit watcher(mailroom::app& watched) : console_{watched} { console_.start(); }

  void start() {
    asking_ = std::async(std::launch::async, [this, enough = enough_.get_future()] {
      do {
        for (const auto* path : {"/api/overview", "/api/history", "/metrics"})
          get(path);
      } while (enough.wait_for(std::chrono::seconds{1}) == std::future_status::timeout);
    });
  }

  /// Stops, and throws unless the watching was real.
  void expect_to_see(std::string_view destination) {
    enough_.set_value();
    asking_.get();
    for (const auto* path : {"/metrics", "/api/overview"})
      if (get(path).find(destination) == std::string::npos)
        throw std::runtime_error{std::string{path} + " does not show the destination"};
  }

private:
  std::string get(const std::string& path) {
    const auto& address = console_.server().address();
    const auto port = static_cast<std::uint16_t>(std::stoi(address.substr(address.find(':') + 1)));
    const sockaddr_in to{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const mailroom::descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
    const auto asked = "GET " + path + " HTTP/1.0\r\nAuthorization: Bearer bench\r\n\r\n";
    std::string answer(1 << 16, '\0');
    if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) != 0 ||
        ::send(socket.get(), asked.data(), asked.size(), MSG_NOSIGNAL) < 0 ||
        ::recv(socket.get(), answer.data(), answer.size(), MSG_WAITALL) < 0 ||
        !answer.starts_with("HTTP/1.1 200"))
      throw std::runtime_error{path + " was not served"};
    return answer;
  }

  mailroom::console console_;
  std::future<void> asking_;
  std::promise<void> enough_; // After the future, so that a throw ends the asking.
};

} // namespace bench
