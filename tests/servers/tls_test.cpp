#include "servers/proxy.hpp"
#include "servers/server.hpp"

namespace mailroom::test {
namespace {

using server::kind;

/// Restarts the server so that it speaks only TLS. The user `certified` also needs a certificate.
class secure_server {
public:
  secure_server() {
    const auto made = run({{MAILROOM_CERTIFICATES, folder_}});
    INFO(made.err);
    REQUIRE(made.status == 0);
    check_round_trip(box, box.with()); // So that the tables are not the new user's.
    server::stop();
    if (server::is(kind::postgres))
      start_postgres();
    else
      start_mysql();
  }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string trusting(const std::string& name) const { return "ca-file=" + path(name + ".crt"); }
  std::string presenting(const std::string& name) const {
    return "&cert-file=" + path(name + ".crt") + "&key-file=" + path(name + ".key");
  }

  void copy(const std::string& from, const std::string& to) const {
    std::filesystem::copy_file(path(from), path(to),
                               std::filesystem::copy_options::overwrite_existing);
  }

  std::string refusal_at(const server::address& address) const {
    app sender{box.with(address.with())};
    return refusal_of(sender, box.orders);
  }

  const sandbox box;

private:
  void start_postgres() const {
    std::ofstream{path("hba.conf")}
        << "local all all scram-sha-256\n"
           "hostssl all certified all scram-sha-256 clientcert=verify-ca\n"
           "hostssl all all all scram-sha-256\n";
    server::start({"--ssl=on", "--ssl-ca-file=" + path("ca.crt"), "--hba-file=" + path("hba.conf"),
                   "--ssl-cert-file=" + path("server.crt"),
                   "--ssl-key-file=" + path("server.key")});
    server::admin("DROP USER IF EXISTS certified;"
                  "CREATE USER certified IN ROLE mailroom PASSWORD '" +
                  server::password() + "';");
  }

  void start_mysql() const {
    server::start({"--require-secure-transport=ON", "--ssl-ca=" + path("ca.crt"),
                   "--ssl-cert=" + path("server.crt"), "--ssl-key=" + path("server.key")});
    server::admin("CREATE USER IF NOT EXISTS certified IDENTIFIED BY '" + server::password() +
                  "' REQUIRE X509; GRANT ALL ON mailroom.* TO certified;");
  }

  server::restorer restorer_;
  std::string folder_ = server::folder() + "/tls";
};

constexpr std::size_t larger_than_buffers = 12 << 20;

const auto names_a_certificate = Contains("certificate", Catch::CaseSensitive::No);

TEST_CASE_METHOD(secure_server, "the server's certificate is verified", "[postgres][mysql]") {
  check_round_trip(box, box.with(server::address{.options = trusting("ca")}.with()));

  CHECK_THAT(refusal_at({.options = trusting("other-ca")}), names_a_certificate);
  CHECK_THAT(refusal_at({.options = trusting("absent")}), Contains("absent.crt"));
  const std::string required = server::is(kind::postgres) ? "sslmode=require" : "ssl-mode=REQUIRED";
  CHECK_THAT(refusal_at({.options = required}), names_a_certificate);

  const proxy other_name{"127.0.0.2"};
  CHECK_THAT(
      refusal_at({.host = "127.0.0.2", .port = other_name.port(), .options = trusting("ca")}),
      names_a_certificate);
  const std::string any_name =
      server::is(kind::postgres) ? "&sslmode=verify-ca" : "&ssl-mode=VERIFY_CA";
  CHECK_THAT(refusal_at({.options = trusting("other-ca") + any_name}), names_a_certificate);

  // Loopback is plain by default, and this server will not have that.
  CHECK_THAT(refusal_at({}), Contains("ca-file"));
}

TEST_CASE_METHOD(secure_server, "a client presents its certificate", "[postgres][mysql]") {
  const auto as = [this](const std::string& certificate) {
    return server::address{.user = "certified", .options = trusting("ca") + certificate};
  };
  check_round_trip(box, box.with(as(presenting("client")).with()));
  check_round_trip(box, box.with(as("&cert-file=" + path("client.pem")).with()));

  CHECK_THAT(refusal_at(as("")), Contains("cert-file"));
  CHECK_THAT(refusal_at(as(presenting("stranger"))), Contains("cert-file"));
  copy("stranger.key", "client.key");
  CHECK_THAT(refusal_at(as(presenting("client"))), Contains("key-file"));
}

TEST_CASE_METHOD(secure_server, "certificates are read again for each connection",
                 "[postgres][mysql]") {
  const auto install = [this](const std::string& authority, const std::string& client) {
    copy(authority + ".crt", "current-ca.crt");
    copy(client + ".crt", "current.crt");
    copy(client + ".key", "current.key");
  };
  install("ca", "client");
  proxy network;
  const server::address address{.user = "certified",
                                .port = network.port(),
                                .options = trusting("current-ca") + presenting("current")};
  app sender{box.with(address.with())};
  sender.send(box.orders, "before");

  for (const auto& [authority, client] : {std::pair{"other-ca", "client"}, {"ca", "stranger"}}) {
    install(authority, client);
    network.cut();
    CHECK_THAT(refusal_of(sender, box.orders), Contains("cert-file"));
    install("ca", "client");
    send_once_repaired(sender, box.orders, "after");
  }
}

TEST_CASE_METHOD(secure_server, "under TLS, silence and a crash are outages that pass",
                 "[postgres][mysql]") {
  proxy network;
  const server::address address{.port = network.port(), .options = trusting("ca")};
  app sender{box.with(address.with(brief_timeout))};

  network.fall_silent_at_handshake();
  check_times_out(sender, box.orders);
  CHECK(network.silent());
  network.recover();
  send_once_repaired(sender, box.orders, "after the handshake");

  // One waits to read, and the other to write.
  for (const auto& payload : {std::string{"small"}, std::string(larger_than_buffers, 'x')}) {
    network.fall_silent();
    check_times_out(sender, box.orders, payload);
    network.recover();
    send_once_repaired(sender, box.orders, "after the silence");
  }

  server::crash();
  check_times_out(sender, box.orders);
}

TEST_CASE_METHOD(secure_server, "under TLS, a large send waits for a network that stalls",
                 "[postgres][mysql]") {
  proxy network;
  app sender{box.with(server::address{.port = network.port(), .options = trusting("ca")}.with())};
  sender.send(box.orders, "small");
  network.stall_after(1 << 20, 300ms);
  CHECK_NOTHROW(sender.send(box.orders, std::string(larger_than_buffers, 'x')));
}

TEST_CASE("a URL that names a certificate never falls back to plain text", "[postgres][mysql]") {
  const sandbox box;
  REQUIRE(run({{MAILROOM_CERTIFICATES, box.folder / "tls"}}).status == 0);
  app sender{box.with(server::address{.options = "ca-file=tls/ca.crt"}.with())};
  CHECK_THAT(refusal_of(sender, box.orders), Contains("TLS"));
}

} // namespace
} // namespace mailroom::test
