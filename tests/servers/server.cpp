#include "servers/server.hpp"

#include <cstdlib>
#include <random>

namespace mailroom::test::server {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr)
    throw std::runtime_error{"run these tests under scripts/with-server"};
  return value;
}

std::string scheme() {
  const auto url = variable("MAILROOM_MESSAGING_URL");
  return url.substr(0, url.find(':'));
}

command control(const std::string& action, const texts& options = {}) {
  command result{{variable("SERVER_CONTROL"), action}};
  result.args.insert(result.args.end(), options.begin(), options.end());
  return result;
}

std::string output_of(const command& what) {
  const auto result = run(what, 4 * deadline);
  if (result.status != 0)
    throw std::runtime_error{"the server's " + what.args[1] + " failed: " + result.err};
  return result.out;
}

} // namespace

bool is(kind which) {
  constexpr std::array schemes{"redis", "postgres", "mysql"};
  return scheme() == schemes.at(static_cast<std::size_t>(which));
}

int port() {
  return std::stoi(variable("SERVER_PORT"));
}

std::string password() {
  return variable("SERVER_PASSWORD");
}

std::string folder() {
  return variable("SERVER_FOLDER");
}

void crash() {
  output_of(control("crash"));
}

void stop() {
  output_of(control("stop"));
}

void start(const texts& options) {
  output_of(control("start", options));
}

command admin_client(const std::string& database) {
  if (is(kind::redis))
    return control("admin");
  return control("admin", {(is(kind::mysql) ? "--database=" : "--dbname=") + database});
}

std::string admin(const std::string& statements, const std::string& database) {
  auto client = admin_client(database);
  client.input = statements + "\n";
  return output_of(client);
}

std::string new_database() {
  auto name = "mailroom_" + std::to_string(std::random_device{}());
  admin("CREATE DATABASE " + name + (is(kind::postgres) ? " OWNER mailroom;" : ";"));
  return name;
}

restorer::~restorer() {
  try {
    stop();
    start();
  } catch (const std::exception& cause) {
    FAIL_CHECK(cause.what());
  }
}

std::string address::url() const {
  return scheme() + "://" + user + (password.empty() ? "" : ":" + password) + "@" + host + ":" +
         std::to_string(port) + "/" + database + (options.empty() ? "" : "?" + options);
}

overrides address::with(overrides others) const {
  others["messaging.url"] = url();
  return others;
}

} // namespace mailroom::test::server

namespace mailroom::test {

void wait_until_up(const app& which) {
  eventually("health to be up", [&] { return which.health().up(); });
}

std::string wait_until(const app& which, condition state) {
  std::string cause;
  eventually("health to report the fault", [&] {
    for (const auto& part : which.health().components)
      if (part.state == state)
        cause = part.cause;
    return !cause.empty();
  });
  return cause;
}

void check_round_trip(const sandbox& box, const settings& given) {
  recorder<> seen;
  const auto payload = std::to_string(std::random_device{}());
  app both{given};
  both.listen(box.orders, into(seen));
  both.start();
  both.send(box.orders, payload);
  seen.wait_for(payload);
}

std::string refusal_of(app& sender, const std::string& destination) {
  const auto began = steady_now();
  try {
    sender.send(destination, "refused");
  } catch (const needs_repair& refusal) {
    CHECK(steady_now() - began < sender.settings().time("mailroom.messaging.timeout") / 2);
    return refusal.what();
  }
  throw std::runtime_error{"the send was accepted"};
}

void check_times_out(app& sender, const std::string& destination, const std::string& payload) {
  const auto began = steady_now();
  try {
    sender.send(destination, payload);
    FAIL_CHECK("the send was confirmed");
  } catch (const needs_repair& failure) {
    FAIL_CHECK("silence may pass, yet it is reported as needing repair: " << failure.what());
  } catch (const unavailable& failure) {
    CHECK_THAT(failure.what(), !Contains(server::password()));
  }
  // Short of 2 s, to which a client library's own timeout would round it.
  const auto waited_ms = std::chrono::round<duration>(steady_now() - began).count();
  CHECK(waited_ms >= 1150);
  CHECK(waited_ms < 1950);
}

void send_once_repaired(app& sender, const std::string& destination, const std::string& payload) {
  eventually("a send to work", [&] {
    try {
      sender.send(destination, payload);
      return true;
    } catch (const unavailable&) {
      return false;
    }
  });
}

} // namespace mailroom::test
