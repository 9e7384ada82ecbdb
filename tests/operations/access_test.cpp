#include "operations/served.hpp"
#include "support/recorder.hpp"

#include <yaml-cpp/yaml.h>

#include <csignal>
#include <list>

using namespace mailroom::test;
using Catch::Contains;

namespace {

std::string cookie_of(const http_reply& signed_in) {
  const auto start = signed_in.head.find("Set-Cookie: ");
  REQUIRE(start != std::string::npos);
  return signed_in.head.substr(start + 4, signed_in.head.find(';', start) - start - 4) + "\r\n";
}

const std::string any_port = " --set mailroom.http.address=127.0.0.1:0";

} // namespace

TEST_CASE_METHOD(served, "without the token, the console and its data answer 401") {
  open({{"mailroom.http.metrics.token", "scraper"}});
  const std::string wrong =
      GENERATE("", "Authorization: Bearer open+sesam\r\n", "Authorization: Bearer \r\n",
               "Cookie: mailroom=open+sesame\r\n");
  for (const auto* path :
       {"/", "/?token=no", "/chart.min.js", "/metrics", "/api/status",
        "/api/status?token=open%2Bsesame", "/api/overview", "/api/history", "/api/dead/errors",
        "/api/dead/letters", "/api/dead/letter", "/api/task"})
    CHECK(get(path, wrong).status == 401);
  for (const auto* path : {"/sign-in", "/api/send", "/api/pause", "/api/resume", "/api/dead/replay",
                           "/api/dead/purge", "/api/task/cancel"})
    CHECK(post(path, {{"destination", "q"}}, wrong).status == 401);
  CHECK(get("/metrics", "Authorization: Bearer scraper\r\n").status == 200);
  CHECK(get("/api/status", "Authorization: Bearer scraper\r\n").status == 401);
}

TEST_CASE_METHOD(served, "a sign-in gives a cookie that no other site can use") {
  open({{"mailroom.http.metrics.public", "true"}});
  CHECK(get("/metrics", "").status == 200);
  const auto link = console->sign_in_link();
  const auto signed_in = get(link.substr(link.find("/?")), "");
  CHECK(signed_in.status == 303);
  CHECK_THAT(signed_in.head, Contains("; HttpOnly; SameSite=Strict") && !Contains("sesame") &&
                                 !Contains("Secure") && Contains("Location: ./"));
  CHECK(ask_port(port, "POST /sign-in", "", "token=+open%2Bsesame%0A").status == 303);

  const auto cookie = cookie_of(signed_in);
  const auto page = get("/", "Cookie: theme=dark; " + cookie.substr(8));
  CHECK(page.status == 200);
  CHECK_THAT(page.head, Contains("frame-ancestors 'none'") && Contains("script-src 'self';") &&
                            Contains("nosniff") && Contains("no-store") && Contains("no-referrer"));
  auto prolonged = cookie;
  ++prolonged[prolonged.find('=') + 1];
  CHECK(get("/", prolonged).status == 401);

  const boost::json::object message{{"destination", q}, {"payload", "hi"}};
  const auto own = cookie + "Content-Type: application/json\r\nX-Mailroom: 1\r\n";
  CHECK(post("/api/send", message, cookie + "Content-Type: text/plain\r\n").status == 403);
  CHECK(post("/api/send", message, own + "Origin: http://127.0.0.1:1\r\n").status == 403);
  CHECK(post("/api/send", message, own + "Sec-Fetch-Site: same-site\r\n").status == 403);
  CHECK(app->status().empty());
  const auto origin = "Origin: " + console->server().url() + "\r\n";
  CHECK(post("/api/send", message, own + origin).status == 200);

  const served other_port = {};
  mailroom::app peer{other_port.settings_with({})};
  mailroom::console beside{peer};
  beside.start();
  CHECK(ask_port(port_in(beside.server().url()), "GET /", cookie).status == 401);
}

TEST_CASE_METHOD(served, "start() opens the port that is set, and says if it is taken") {
  open();
  mailroom::app second{settings_with({{"mailroom.http.address", console->server().address()}})};
  CHECK_THROWS_WITH(second.start(), Contains("in use") && Contains("mailroom.http.address"));

  const auto sockets_of = [&](const std::string& options) {
    process worker{script("exec mailroom work q " + options + " -- cat")};
    CHECK(out("mailroom request q up") == "up");
    return out("ls -l /proc/" + std::to_string(worker.pid()) + "/fd | grep -o 'socket:.*' | " +
               "tr -dc '0-9\\n' | grep -wFf - /proc/net/tcp | wc -l || true");
  };
  CHECK(sockets_of("") == "0\n");
  CHECK(!std::filesystem::exists(folder / "mailroom-console.token"));
  CHECK(sockets_of(any_port) == "1\n");
}

TEST_CASE_METHOD(terminal, "a generated token is private, lasts, and is shown only on a terminal") {
  std::string token;
  {
    process piped{script("exec mailroom console" + any_port)};
    const int port = port_in(piped.wait_for_line("http://"));
    token = lines_of(folder.read("mailroom-console.token")).at(0);
    CHECK(out("stat -c %a mailroom-console.token") == "600\n");
    CHECK(ask_port(port, "GET /", "Authorization: Bearer " + token + "\r\n").status == 200);
    piped.signal(SIGTERM);
    const auto ended = piped.wait();
    CHECK(ended.status == 0);
    CHECK_THAT(ended.out + ended.err, !Contains(token));
  }
  auto on_terminal = script("exec script -qec 'exec mailroom console" + any_port + "' typescript");
  on_terminal.open_input = true;
  CHECK_THAT(process{on_terminal}.wait_for_line("?token="), Contains(token));
}

TEST_CASE_METHOD(terminal, "a token file that cannot be used locks the console and no more") {
  const std::string trouble = GENERATE("echo known > mailroom-console.token; chmod 644 *.token",
                                       "ln -s missing/file mailroom-console.token");
  process running{script(trouble + "; exec mailroom console" + any_port)};
  const int port = port_in(running.wait_for_line("http://"));
  running.wait_for_error("written nowhere");
  CHECK(ask_port(port, "GET /health/liveness").status == 200);
  CHECK(ask_port(port, "GET /", "Authorization: Bearer known\r\n").status == 401);
  CHECK_THAT(error(1, "mailroom console --set mailroom.http.token-file=no/where" + any_port),
             Contains("no/where"));
}

TEST_CASE_METHOD(terminal, "the parts of a topology can share a host") {
  const served holder = {};
  mailroom::app host{holder.settings_with({})};
  mailroom::console taken{host};
  const auto setting = "settings: {mailroom.http.address: '" + taken.server().address() + "'}\n";
  const std::string work = "  work: {listen: q, listen-url: 'sqlite:far.db', command: [cat]}\n";
  folder.write("alone.yaml", setting + "components:\n" + work);
  folder.write("t.yaml", setting + "components:\n  in: {http: /in, to: q}\n" + work);

  process alone{script("exec mailroom run alone.yaml")};
  alone.wait_for_error("running with no console");
  alone.wait_for_error("running 1 of 1");
  process part{script("exec mailroom run t.yaml --only work")};
  part.wait_for_error("left to the http components");
  part.wait_for_error("running 1 of 2");
  CHECK_THAT(
      error(1, "mailroom run alone.yaml --set mailroom.http.address=" + taken.server().address()),
      Contains("in use"));

  process whole{script("MAILROOM_HTTP_INTAKE_TOKEN=in MAILROOM_HTTP_TOKEN=open+sesame "
                       "exec mailroom run t.yaml" +
                       any_port)};
  const int port = port_in(whole.wait_for_error("listening on"));
  CHECK(ask_port(port, "POST /in", "Authorization: Bearer in\r\n", "hi").status == 202);
  CHECK(ask_port(port, "POST /in", bearer, "hi").status == 401);
  CHECK(ask_port(port, "GET /api/status", "Authorization: Bearer in\r\n").status == 401);
  CHECK(ask_port(port, "GET /api/status", bearer).status == 200);
}

TEST_CASE_METHOD(served, "TLS is a setting, and a renewed certificate needs no restart") {
  out("'" MAILROOM_ROOT "/tests/servers/certificates' a; cp a/server.* .");
  const assignments::value_type certificate{"mailroom.http.tls.certificate", folder / "server.crt"};
  CHECK_THROWS_WITH(open({certificate, {"mailroom.http.tls.key", folder / "a/client.key"}}),
                    Contains("mailroom.http.tls.key"));
  open({certificate, {"mailroom.http.tls.key", folder / "server.key"}});
  const auto curl = [&](const std::string& authority, const std::string& rest) {
    return out("curl -sSi --noproxy '*' -H 'Authorization: Bearer open+sesame' --cacert " +
               authority + "/ca.crt " + console->server().url() + rest);
  };
  const http_line stalled{port};
  CHECK(get("/health").status == 0);
  CHECK_THAT(curl("a", "/?token=open%2Bsesame"), Contains("; Secure"));
  CHECK(curl("a", "/chart.min.js").size() > 100'000);
  CHECK_THAT(curl("a", R"(/api/send -H 'Expect: 100-continue' -d '{"destination": "q"}')"),
             Contains("100 Continue") && Contains("200 OK"));
  out("'" MAILROOM_ROOT "/tests/servers/certificates' b; cp b/server.* .");
  CHECK_THAT(curl("b", "/health/liveness"), Contains("200 OK"));

  open({certificate,
        {"mailroom.http.tls.key", folder / "server.key"},
        {"mailroom.http.timeout", "100ms"}});
  CHECK(http_line{port}.say("\x16\x03\x01\x02").hear().status == 0);
}

TEST_CASE_METHOD(served, "malformed, oversized and slow requests are refused while work goes on") {
  recorder<> handled;
  open({{"mailroom.http.timeout", "3s"}, {"mailroom.http.max-connections", "50"}});
  app->listen(q, [&](const std::string& text) { handled.add(text); });
  app->start();
  std::list<http_line> slow;
  for (int count = 0; count < 80; ++count)
    slow.emplace_back(port).say("GET /health HTTP/1.1\r\nHost: a");
  app->send(q, "meanwhile");
  handled.wait_for("meanwhile");

  const auto status_of = [&](const std::string& text) {
    return http_line{port}.say(text).hear().status;
  };
  const std::string huge = "Content-Length: 2000000\r\n\r\n";
  CHECK(status_of("\x01\x02 nonsense\r\n\r\n") == 400);
  CHECK(status_of("GET /health HTTP/1.1\r\nA: " + std::string(70'000, 'a')) == 431);
  CHECK(status_of("GET /health HTTP/1.1\r\n" + huge) == 413);
  CHECK(status_of("POST /sign-in HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n" +
                  std::string(20'000, 'a')) == 413);
  CHECK(status_of("POST /api/send HTTP/1.1\r\n" + huge) == 401);
  CHECK(status_of("POST /api/send HTTP/1.1\r\n" + bearer + huge) == 413);
  for (const auto* query : {"%zz", "destination=", "destination=a%00b", "destination=q&skip=-1",
                            "destination=%24%7Bmailroom.http.address%7D"})
    CHECK(get(std::string{"/api/dead/letters?"} + query).status == 400);
  for (const auto& body : std::vector<std::string>{"", "[]", std::string(9999, '['), "\"\xff\"",
                                                   R"({"destination": 1})"})
    CHECK(ask_port(port, "POST /api/send", bearer, body).status == 400);
  CHECK(slow.back().hear().status == 408);
  app->stop();
}

TEST_CASE_METHOD(served, "clients that do not read their responses are cut off") {
  const bool by_time = GENERATE(true, false);
  open({{"mailroom.http.timeout", by_time ? "1500ms" : "1h"},
        {"mailroom.http.max-buffered-size", "20MiB"}});
  constexpr std::size_t size = 16 << 20;
  console->server().add({"GET", "/large", "", [](auto&&, const auto& respond) {
                           respond({200, std::string(size, 'a')});
                         }});
  http_line deaf{port};
  deaf.say("GET /large HTTP/1.1\r\nConnection: close\r\n\r\n").await_first_byte();
  if (by_time) {
    // Each of these is given up on after the timeout, and so waits it out by the server's clock.
    http_line{port}.hear();
    http_line{port}.hear();
  } else {
    CHECK(get("/large").body.size() == size);
  }
  CHECK(deaf.hear().body.size() < size);
}

TEST_CASE_METHOD(terminal, "the Kubernetes manifest's settings are known and its probes answered") {
  const auto pod = YAML::LoadAllFromFile(MAILROOM_ROOT "/samples/deploy/kubernetes.yaml")
                       .at(0)["spec"]["template"]["spec"];
  const auto container = pod["containers"][0];
  auto what = script("exec mailroom console" + any_port);
  for (const auto& next : container["env"])
    what.env[next["name"].as<std::string>()] = next["value"].as<std::string>("memory:");
  CHECK(pod["terminationGracePeriodSeconds"].as<int>() >=
        std::stoi(what.env.at("MAILROOM_SHUTDOWN_TIMEOUT")) + 20);
  CHECK(what.env.at("MAILROOM_HTTP_ADDRESS") ==
        "0.0.0.0:" + container["ports"][0]["containerPort"].as<std::string>());
  process running{what};
  const int port = port_in(running.wait_for_line("http://"));
  for (const auto* probe : {"startupProbe", "livenessProbe", "readinessProbe"})
    eventually([&] {
      return ask_port(port, "GET " + container[probe]["httpGet"]["path"].as<std::string>())
                 .status == 200;
    });
}
