// Getting in: URLs, accounts, TLS, and the servers that are refused.

#include "redis/instance.hpp"

namespace mailroom::test {
namespace {

struct access : sandbox {
  settings at(const std::string& url, overrides others = {}) const {
    others["messaging.url"] = url;
    return with(others);
  }

  std::string refusal_at(const std::string& url) const {
    app sender{at(url)};
    return refusal_of(sender, orders);
  }
};

TEST_CASE_METHOD(access, "a URL that can never work is refused with the way out") {
  const auto [url, advice] = GENERATE(table<std::string, std::string>({
      {"redis:///0", "names no host"},
      {"redis://:hush@127.0.0.1/orders", "database number"},
      {"redis://:hush@127.0.0.1?ca-file=ca.pem", "rediss://"},
      {"redis://:hush@127.0.0.1?sentinel-password=hush", "sentinel=NAME"},
      {"redis://:hush@127.0.0.1?sentinal=main", "unknown option 'sentinal'"},
  }));
  CHECK_THROWS_WITH(app{at(url)}, Contains(advice) && !Contains("hush"));
}

TEST_CASE_METHOD(access, "an ACL user needs no more than the documented rights") {
  instance redis{{"requirepass admin"}};
  redis.password = "admin";
  REQUIRE(redis.cli({"ACL", "SETUSER", "shop", "on", ">a/b@c %", "~orders-*", "~mailroom:*",
                     "&mailroom:*", "+@all", "-@dangerous", "+info"}) == "OK");
  check_round_trip(*this, at("redis://shop:a%2Fb%40c%20%25@" + redis.host()));
  check_round_trip(*this, at("redis://admin@" + redis.host()));
  CHECK(redis.cli({"ACL", "LOG"}).empty());

  CHECK_THAT(refusal_at("redis://shop:hush@" + redis.host()),
             Contains("refused the user or the password") && !Contains("hush"));
  CHECK_THAT(refusal_at(redis.url()), Contains("put a password in the URL"));

  const auto stored = redis.cli({"XLEN", orders});
  redis.cli({"ACL", "SETUSER", "shop", "resetchannels"});
  CHECK_THAT(refusal_at("redis://shop:a%2Fb%40c%20%25@" + redis.host()), Contains("ACL"));
  CHECK(redis.cli({"XLEN", orders}) == stored);
}

TEST_CASE_METHOD(access, "a rotated password is picked up from its file") {
  instance redis{{"requirepass first"}};
  redis.password = "first";
  recorder seen;
  app app{at(redis.url() + "?password-file=" + folder.write("password", "first\r\n"))};
  app.listen(orders, into(seen));
  app.start();
  app.send(orders, "before");
  seen.wait_for("before");

  folder.write("password", "second\n");
  redis.cli({"CONFIG", "SET", "requirepass", "second"});
  redis.password = "second";
  for (const auto* kind : {"normal", "pubsub"})
    redis.cli({"CLIENT", "KILL", "TYPE", kind});
  app.send(orders, "after");
  seen.wait_for("after");
}

TEST_CASE_METHOD(access, "database numbers keep messages apart") {
  const instance redis;
  check_round_trip(*this, at(redis.url() + "/3"));
  CHECK(redis.cli({"-n", "3", "XLEN", orders}) == "1");
  CHECK(redis.cli({"DBSIZE"}) == "0");
  CHECK_THAT(refusal_at(redis.url() + "/99"), Contains("has no database 99"));
}

TEST_CASE_METHOD(access, "TLS verifies the server, and presents a client certificate") {
  REQUIRE(run({{MAILROOM_CERTIFICATES, folder.path()}}).status == 0);
  const auto port = std::to_string(free_port());
  const instance redis{{"tls-port " + port, "tls-cert-file " + folder / "server.crt",
                        "tls-key-file " + folder / "server.key",
                        "tls-ca-cert-file " + folder / "ca.crt", "tls-auth-clients optional"}};
  const auto url = "rediss://127.0.0.1:" + port;
  const auto trusting = url + "?ca-file=ca.crt";

  check_round_trip(*this, at(trusting));
  CHECK_THAT(refusal_at(url), Contains("is not trusted"));
  CHECK_THAT(refusal_at(url + "?ca-file=other-ca.crt"), Contains("is not trusted"));
  CHECK_THAT(refusal_at(url + "?ca-file=ca.key"), Contains("ca.key") && Contains("PEM"));
  CHECK_THAT(refusal_at("rediss://localhost:" + port + "?ca-file=ca.crt"),
             Contains("hostname mismatch"));

  redis.cli({"CONFIG", "SET", "tls-auth-clients", "yes"});
  CHECK_THAT(refusal_at(trusting), Contains("cert-file"));
  CHECK_THAT(refusal_at(trusting + "&cert-file=stranger.crt&key-file=stranger.key"),
             Contains("cert-file"));
  CHECK_THAT(refusal_at(trusting + "&cert-file=client.crt&key-file=stranger.key"),
             Contains("stranger.key"));
  check_round_trip(*this, at(trusting + "&cert-file=client.crt&key-file=client.key"));

  recorder seen;
  const std::string large(3 << 20, 'x');
  app app{at(trusting + "&cert-file=client.pem")};
  app.listen(orders, into(seen));
  app.start();
  app.send(orders, large);
  CHECK((seen.wait_for_count(1)[0] == large));
}

TEST_CASE_METHOD(access, "a server that would lose messages is refused, unless that is accepted") {
  const auto [line, fix] = GENERATE(table<std::string, std::string>({
      {"appendonly no", "--appendonly yes"},
      {"maxmemory-policy allkeys-lru", "noeviction"},
  }));
  const instance redis{{line, "rename-command CONFIG \"\""}};
  app refused{at(redis.url())};
  refused.listen(orders, [](std::string_view) {});
  CHECK_THROWS_WITH(refused.start(), Contains(fix) && Contains("mailroom.redis.accept-loss=true"));
  CHECK_THAT(refusal_at(redis.url()), Contains(fix));
  CHECK(redis.cli({"DBSIZE"}) == "0");
  check_round_trip(*this, at(redis.url(), {{"redis.accept-loss", "true"}}));
}

TEST_CASE_METHOD(access, "a full server refuses sends, and can still be drained") {
  const instance redis;
  recorder seen;
  app app{
      at(redis.url(), {{"messaging.retention.max-messages", "0"}, {"messaging.db.poll", "20ms"}})};
  const auto payloads = numbered(std::string(4000, 'x'), 2000);
  app.send_batch(orders, payloads);
  redis.cli({"CONFIG", "SET", "maxmemory", "6mb"});
  CHECK_THAT(refusal_of(app, orders), Contains("maxmemory"));

  app.listen(orders, into(seen));
  app.start();
  CHECK((seen.wait_for_count(payloads.size()) == payloads));
  send_once_repaired(app, orders, "room again");
  seen.wait_for("room again");
}

} // namespace
} // namespace mailroom::test
