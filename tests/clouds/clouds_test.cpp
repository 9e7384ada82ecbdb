// What the command line cannot show: see the Python tests beside this for the rest.

#include <thread>

#include <arpa/inet.h>
#include <unistd.h>

#include <mailroom/http/client.hpp>

#include "conformance/sandbox.hpp"

namespace mailroom::test {
namespace {

/// Takes one connection, and gives each request the next reply. Then it is silent.
class scripted_server {
public:
  explicit scripted_server(texts replies) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* const any = reinterpret_cast<sockaddr*>(&address);
    REQUIRE((bind(socket_, any, size) | listen(socket_, 8) | getsockname(socket_, any, &size)) ==
            0);
    url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::jthread{[this, replies = std::move(replies)] {
      const int link = accept(socket_, nullptr, nullptr);
      std::string request(4096, '\0');
      for (std::size_t next = 0; read(link, request.data(), request.size()) > 0; ++next) {
        requests.add(request);
        const auto reply = next < replies.size() ? "HTTP/1.1 " + replies[next] : "";
        ::send(link, reply.data(), reply.size(), MSG_NOSIGNAL);
      }
      close(link);
    }};
  }

  ~scripted_server() {
    shutdown(socket_, SHUT_RDWR);
    thread_ = {};
    close(socket_);
  }

  std::string url;
  recorder<> requests;

private:
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::jthread thread_;
};

TEST_CASE("HTTP keeps its connection, follows no redirect and retries only if asked") {
  const std::string busy = "503 Busy\r\nContent-Length: 0\r\n\r\n";
  scripted_server server{{"302 Found\r\nLocation: /else\r\nContent-Length: 0\r\n\r\n", busy, busy,
                          "200 OK\r\nContent-Length: 5\r\n\r\nhello"}};
  http::client client;
  http::request wanted{.method = "GET", .url = server.url, .most_reply_bytes = 4, .direct = true};
  CHECK(client.send(wanted).headers.at("location") == "/else");
  CHECK(client.send(wanted).status == 503);
  wanted.retry_when = http::is_transient;
  const auto last = client.send(wanted);
  CHECK(last.fault == http::fault::too_large);
  CHECK(last.status == 200);
  CHECK(last.body == "hell");
}

TEST_CASE("an HTTP request ends when it is cancelled, late or unfit to send") {
  scripted_server server{{}};
  http::client client;
  const http::request wanted{.url = server.url, .direct = true};
  std::stop_source stop;
  const std::jthread canceller{[&] {
    server.requests.wait_for_count(1);
    stop.request_stop();
  }};
  CHECK(client.send(wanted, stop.get_token()).fault == http::fault::cancelled);
  CHECK(client.send({.url = server.url, .timeout = 20ms, .direct = true}).fault ==
        http::fault::timed_out);
  CHECK(client.send({.url = "file:///dev/null"}).fault == http::fault::unusable);
  CHECK(client.send({.url = server.url, .headers = {{"a", "b\r\nc: d"}}}).fault ==
        http::fault::unusable);
}

TEST_CASE_METHOD(sandbox, "the outbox and the inbox stand in front of the service") {
  recorder seen;
  app app{with({{"db.url", "sqlite:shop.db"}})};
  auto listener = app.listen(orders, {.deduplicate = true}, into(seen));
  app.start();
  CHECK_THROWS(app.transaction([&](transaction& tx) {
    tx.send(orders, "rolled back");
    throw std::runtime_error{"no"};
  }));
  for (int copy = 0; copy < 2; ++copy)
    app.transaction([&](transaction& tx) { tx.send(orders, "committed", {.id = "once"}); });
  eventually("the copy to be passed over", [&] { return listener.stats().duplicates == 1; });
  wait_until_handled(listener, 1);
  CHECK(seen.items() == texts{"committed"});
}

TEST_CASE_METHOD(sandbox, "groups that processes declare at once all get every message") {
  const auto names = numbered("app", 4);
  recorder seen;
  std::vector<std::unique_ptr<app>> apps;
  apps.reserve(names.size());
  for (const auto& name : names) {
    apps.push_back(std::make_unique<app>(with({{"application.name", name}})));
    apps.back()->listen(orders, [&seen, name](const std::string& text) {
      if (text == "after")
        seen.add(name);
    });
  }
  app sender{with()};
  sender.send(orders, "before");
  std::vector<std::jthread> starting;
  starting.reserve(apps.size());
  for (const auto& next : apps)
    starting.emplace_back([&next] { next->start(); });
  starting.clear();
  sender.send(orders, "after");
  eventually("every group", [&] { return distinct(seen.items()) == names; });
}

} // namespace
} // namespace mailroom::test
