#include "support/recorder.hpp"
#include "topology/workshop.hpp"

#include <mailroom/http_server.hpp>
#include <mailroom/mailroom.hpp>

#include <list>

#include <netinet/in.h>
#include <unistd.h>

using namespace mailroom::test;
using Catch::Contains;
using Catch::StartsWith;

namespace {

/// A connection over which a test may say anything.
class caller {
public:
  explicit caller(const std::string& port) {
    const timeval limit{.tv_sec = deadline.count() / 1000};
    ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    const sockaddr_in address{
        AF_INET, htons(static_cast<std::uint16_t>(std::stoi(port))), {htonl(INADDR_LOOPBACK)}};
    REQUIRE(::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  }
  caller(const caller&) = delete;
  caller& operator=(const caller&) = delete;
  ~caller() { ::close(socket_); }

  caller& say(const std::string& text) {
    ::send(socket_, text.data(), text.size(), MSG_NOSIGNAL);
    return *this;
  }

  /// One response, from its status on.
  std::string hear() {
    std::string text;
    const auto take = [&] {
      char next = 0;
      return ::read(socket_, &next, 1) == 1 && (text += next, true);
    };
    while (!text.ends_with("\r\n\r\n") && take())
      continue;
    if (const auto length = text.find("Content-Length:"); length != std::string::npos)
      for (auto left = std::stoi(text.substr(length + 15)); left > 0 && take();)
        --left;
    return text.substr(text.find(' ') + 1);
  }

private:
  int socket_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

class front : public workshop {
public:
  std::string port;
  std::string token;

  void open(const std::string& topology, const std::string& options = "") {
    start(topology, options);
    const auto line = runner->wait_for_line("listening on");
    port = std::to_string(std::stoi(line.substr(line.rfind(':') + 1)));
    token = lines_of(folder.read("mailroom-intake.token")).at(0);
  }

  std::string head(const std::string& path = "/in") const {
    return "POST " + path + " HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer " + token + "\r\n";
  }

  std::string request(const std::string& body, const std::string& header = "",
                      const std::string& path = "/in") const {
    return head(path) + header + (header.empty() ? "" : "\r\n") +
           "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
  }

  std::string post(const std::string& body, const std::string& header = "",
                   const std::string& path = "/in") const {
    return caller{port}.say(request(body, header, path)).hear();
  }
};

const std::string intake = "components:\n  in: {http: /in, to: q}\n";

/// A server for posts, which notes each and answers as it is told.
class endpoint {
public:
  endpoint() { server_.start(); }

  recorder<mailroom::http_request> seen;
  const std::string& address() const { return server_.address(); }
  std::string url(const std::string& path) const { return "http://" + address() + path; }

  /// The last response is repeated. With none, it never answers.
  void answer(const std::string& path, std::vector<mailroom::http_response> responses) {
    server_.add(
        {"POST", path, "",
         [this, responses = std::move(responses), next = std::size_t{0}](
             mailroom::http_request request, const mailroom::http_responder& respond) mutable {
           seen.add(std::move(request));
           if (!responses.empty())
             respond(responses[std::min(next++, responses.size() - 1)]);
         }});
  }

private:
  mailroom::app app_{mailroom::settings{{"mailroom.messaging.url", "memory:"},
                                        {"mailroom.shutdown.timeout", "10ms"}}};
  mailroom::http_server server_{app_, "127.0.0.1:0"};
};

std::string header_of(const mailroom::http_request& request, const std::string& name) {
  const mailroom::header_map headers{request.headers.begin(), request.headers.end()};
  return headers.contains(name) ? headers.at(name) : "";
}

} // namespace

TEST_CASE_METHOD(front, "202 means durable, with the key and the caller's own headers") {
  open("components: {in: {http: /in, to: q, key: customer}}");
  const auto response = post(R"({"customer": 7})", "Region: eu\r\nCookie: secret");
  runner->signal(SIGKILL);
  REQUIRE_THAT(response, StartsWith("202"));
  CHECK_THAT(watch("q", 1, "--json"), StartsWith(response.substr(response.find('{'), 40)) &&
                                          Contains(R"("key":"7","headers":{"region":"eu"})"));
  CHECK(out("stat -c %a mailroom-intake.token") == "600\n");
  CHECK_THAT(runner->out(), !Contains(token));
  CHECK_THAT(error(2, "chmod 644 *.token; MAILROOM_HTTP_TOKEN=t mailroom run t.yaml --set "
                      "mailroom.http.address=127.0.0.1:0"),
             Contains("chmod 600"));
}

TEST_CASE_METHOD(front, "what cannot be taken is refused, and nothing is sent") {
  open("components: {in: {http: /in, to: q, key: k}}", "--set mailroom.limits.payload=100");
  const auto said = [&](const std::string& text) { return caller{port}.say(text).hear(); };
  const std::string fine = R"({"k": 1})";
  CHECK_THAT(post("{}"), StartsWith("400") && Contains("'k'"));
  CHECK_THAT(post(fine, "Mailroom-Reply-To: x"), StartsWith("400"));
  CHECK_THAT(post(fine, "", "/other"), StartsWith("404"));
  CHECK_THAT(post(std::string(300'000, 'x')), StartsWith("413"));
  CHECK_THAT(post(fine, "Big: " + std::string(70'000, 'x')), StartsWith("431"));
  CHECK_THAT(said(head() + "Transfer-Encoding: chunked\r\n\r\nff\r\n" + std::string(255, 'x')),
             StartsWith("413"));
  CHECK_THAT(said(head() + "Transfer-Encoding: gzip\r\n\r\n"), StartsWith("400"));
  CHECK_THAT(said("GET /in HTTP/1.1\r\n\r\n"), StartsWith("405") && Contains("Allow: POST"));
  CHECK_THAT(said("hello\r\n\r\n"), StartsWith("400"));
  CHECK_THAT(said("POST /in HTTP/1.1\r\n\r\n"), StartsWith("401"));
  for (const auto& wrong : {token + token, token.substr(1), token.substr(0, 9), std::string{}}) {
    token = wrong;
    CHECK_THAT(post(fine), StartsWith("401"));
  }
  CHECK(kept() == 0);
}

TEST_CASE_METHOD(front, "one connection takes pipelined, chunked and announced bodies") {
  open(intake);
  caller client{port};
  client.say(request("a") + head() +
             "Transfer-Encoding: chunked\r\n\r\n1\r\nb\r\n1\r\nc\r\n0\r\n\r\n" + head() +
             "Expect: 100-continue\r\nContent-Length: 2000000\r\n\r\n");
  for (const auto* status : {"202", "202", "100"})
    CHECK_THAT(client.hear(), StartsWith(status));
  CHECK_THAT(client.say(std::string(2'000'000, 'd')).hear(), StartsWith("202"));
  CHECK(watch("q", 3) == "a\nbc\n" + std::string(2'000'000, 'd') + "\n");
  stop();
}

TEST_CASE_METHOD(front, "a full backlog is 429, and a broker that cannot store is 503") {
  open("settings: {mailroom.messaging.max-backlog: 1}\n" + intake +
       "  far: {http: /far, to: q, url: 'sqlite:absent/far.db'}");
  CHECK_THAT(post("a"), StartsWith("202"));
  CHECK_THAT(post("b", "Idempotency-Key: b"), StartsWith("429") && Contains("Retry-After"));
  CHECK_THAT(post("a", "", "/far"), StartsWith("503") && !Contains("far.db"));
  take(1);
  // A key that was refused is still free.
  while (post("b", "Idempotency-Key: b").starts_with("429"))
    out("sleep 0.02");
  CHECK(take(1) == "b\n");
}

TEST_CASE_METHOD(front, "a repeated Idempotency-Key is handled once, even after a restart") {
  // A spool does without the store, so there it is the inbox that drops the repeat.
  const bool spools = GENERATE(false, true);
  const auto topology = (spools ? "settings: {mailroom.messaging.spool: spool.db}\n" : "") +
                        intake + "  log: {listen: q, command: [tee, -a, handled], to: r}";
  open(topology);
  CHECK_THAT(post("a", "Idempotency-Key: 1"), StartsWith("202") && Contains(R"("id":"in:1")"));
  CHECK_THAT(post("a", "Idempotency-Key: 1"), StartsWith("202") && Contains("Replayed"));
  CHECK_THAT(post("x", "Idempotency-Key: 1"), StartsWith("422"));
  watch("r");
  stop();
  open(topology);
  CHECK_THAT(post("a", "Idempotency-Key: 1"), StartsWith("202"));
  CHECK_THAT(post("b", "Idempotency-Key: " + std::string(500, 'k')), StartsWith("202"));
  CHECK(watch("r", 2) == "a\nb\n");
  CHECK(folder.read("handled") == "ab");
  CHECK(watch("q", 2) == (spools ? "a\na\n" : "a\nb\n"));
}

TEST_CASE_METHOD(front, "an intake can wait for the reply") {
  open(R"(components:
  in: {http: /in, to: q, reply: true}
  void: {http: /void, to: nobody, reply: true, timeout: 50ms}
  echo: {listen: q, command: [grep, -v, bad], retry: {max-attempts: 1}})");
  for (int turn = 0; turn < 2; ++turn)
    CHECK_THAT(post("[1]", "Idempotency-Key: 1"),
               StartsWith("200") && Contains("application/json") && Catch::EndsWith("[1]\n"));
  CHECK_THAT(post("bad"), StartsWith("502") && Contains("exit status 1"));
  CHECK_THAT(post("a", "", "/void"), StartsWith("504"));
}

TEST_CASE_METHOD(front, "slow and idle clients give way, and are timed out") {
  open(intake, "--set mailroom.http.max-connections=4 --set mailroom.http.timeout=1s");
  std::list<caller> idlers;
  for (int count = 0; count < 10; ++count)
    for (const auto& start :
         {std::string{}, std::string{"POST /i"}, head() + "Content-Length: 9\r\n\r\nx"})
      idlers.emplace_back(port).say(start);
  CHECK_THAT(post("a"), StartsWith("202"));
  CHECK_THAT(caller{port}.say("POST /i").hear(), StartsWith("408"));
}

TEST_CASE_METHOD(front, "SIGHUP moves a path without dropping a connection") {
  open(intake + "  old: {http: /old, to: q}");
  caller client{port};
  CHECK_THAT(client.say(request("a")).hear(), StartsWith("202"));
  folder.write("t.yaml", "components: {in: {http: /in, to: r}}");
  runner->signal(SIGHUP);
  runner->wait_for_line("applied");
  CHECK_THAT(client.say(request("b")).hear(), StartsWith("202"));
  CHECK(watch("r") == "b\n");
  CHECK_THAT(post("c", "", "/old"), StartsWith("404"));
}

TEST_CASE_METHOD(workshop, "a post is signed, and its response is the output") {
  endpoint hook;
  hook.answer("/hook", {{200, "thanks"}});
  start("components: {tell: {listen: q, post: '" + hook.url("/hook") +
        "', secret: whsec_c2VjcmV0, headers: {X-Team: tea}, to: r}}");
  out("mailroom send q '[1]' --id 7 --header private=1");
  CHECK(watch("r") == "thanks\n");
  const auto got = hook.seen.wait_for_count(1).front();
  CHECK(got.body == "[1]");
  CHECK(header_of(got, "content-type") == "application/json");
  CHECK(header_of(got, "x-team") == "tea");
  CHECK(header_of(got, "private").empty());
  CHECK(header_of(got, "webhook-signature") + "\n" ==
        "v1," + out("openssl dgst -sha256 -hmac secret -binary | base64",
                    "7." + header_of(got, "webhook-timestamp") + ".[1]"));
  stop();
}

TEST_CASE_METHOD(front, "a trace flows from an intake through a command to a post") {
  const std::string trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
  endpoint hook;
  hook.answer("/hook", {{200, ""}});
  open("components:\n"
       "  in: {http: /in, to: q, keep-headers: [region]}\n"
       "  relay: {listen: q, command: [mailroom, send, r]}\n"
       "  tell: {listen: r, post: '" +
       hook.url("/hook") + "'}\n");
  post("x", "Traceparent: " + trace + "\r\nTracestate: shop=1");
  const auto got = hook.seen.wait_for_count(1).front();
  CHECK(header_of(got, "traceparent") == trace);
  CHECK(header_of(got, "tracestate") == "shop=1");
}

TEST_CASE_METHOD(workshop, "a post's status decides between a retry and the dead letters") {
  endpoint hook;
  hook.answer("/hook",
              {{500}, {408}, {429}, {502}, {503, "", "text/plain", {{"Retry-After", "1"}}}, {410}});
  start("components: {tell: {listen: q, post: '" + hook.url("/hook?key=hunter2") +
        "', retry: {backoff: 1ms}}}");
  const auto began = std::chrono::steady_clock::now();
  out("mailroom send q hi");
  CHECK_THAT(watch("q.dlq", 1, "--json"), Contains("answered 410") && !Contains("hunter2"));
  CHECK(std::chrono::steady_clock::now() - began >= std::chrono::seconds{1});
  CHECK(hook.seen.wait_for_count(6).size() == 6);
  CHECK_THAT(runner->out(), !Contains("hunter2"));
}

TEST_CASE_METHOD(workshop, "Retry-After costs an attempt") {
  endpoint hook;
  hook.answer("/", {{429, "", "text/plain", {{"Retry-After", "1"}}}});
  start("components: {tell: {listen: q, post: '" + hook.url("/") +
        "', retry: {backoff: 1ms, max-attempts: 2}}}");
  out("mailroom send q hi");
  CHECK_THAT(watch("q.dlq", 1, "--json"), Contains("answered 429"));
  CHECK(hook.seen.items().size() == 2);
}

TEST_CASE_METHOD(workshop, "an HTTPS post goes only to a server that it can trust") {
  out("'" MAILROOM_ROOT "/tests/servers/certificates' .");
  auto serve = script("exec openssl s_server -accept 127.0.0.1:0 -cert server.crt -key server.key");
  serve.open_input = true;
  process server{serve};
  const auto accepting = server.wait_for_line("ACCEPT");
  const auto post = ", retry: {max-attempts: 1}, post: 'https://" +
                    accepting.substr(accepting.find(' ') + 1) + "/hook'}\n";
  start("components:\n  own: {listen: q, to: r, ca-file: ca.crt" + post +
        "  other: {listen: other, ca-file: other-ca.crt" + post + "  plain: {listen: plain" + post);
  for (const std::string name : {"other", "plain"})
    CHECK_THAT(error(1, "mailroom request " + name + " hi"), Contains("certificate"));
  CHECK_THAT(server.out(), !Contains("POST"));
  out("mailroom send q hi");
  server.wait_for_line("POST /hook");
  server.write("HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nthanks");
  CHECK(watch("r") == "thanks\n");
}

TEST_CASE_METHOD(workshop, "a wildcard in allow stands for the hosts below a name") {
  endpoint hook;
  hook.answer("/ok", {{200, "thanks"}});
  const auto rest = hook.address().substr(hook.address().find(':')) + "/ok";
  // libcurl takes every name below localhost for the loopback address.
  start("components: {tell: {listen: q, callback: back, allow: ['http://*.shop.localhost" + rest +
        "']}}");
  const auto call = [&](const std::string& host) {
    return "mailroom request q hi --header 'back=http://" + host + rest + "'";
  };
  for (const auto* host : {"a.shop.localhost", "b.a.SHOP.localhost"})
    CHECK(out(call(host)) == "thanks");
  for (const auto* host : {"shop.localhost", "workshop.localhost", "a.shop.localhost.localhost",
                           "a%2f.shop.localhost", "*.shop.localhost"})
    CHECK_THAT(error(1, call(host)), Contains("not on the allow-list"));
  CHECK(hook.seen.items().size() == 2);
}

TEST_CASE_METHOD(workshop, "a callback must be on the allow-list, at every redirect") {
  endpoint hook;
  endpoint other;
  const auto moved = [](const std::string& to) {
    return mailroom::http_response{307, "", "text/plain", {{"Location", to}}};
  };
  hook.answer("/ok/end", {{200}});
  hook.answer("/ok/moved", {moved("end")});
  hook.answer("/ok/up", {moved("../no")});
  hook.answer("/ok/away", {moved(other.url("/ok/end"))});
  hook.answer("/ok/round", {moved("round")});
  other.answer("/ok/end", {{200}});
  start("components: {tell: {listen: q, callback: back, allow: ['" + hook.url("/ok") + "']}}");
  const auto call = [&](const std::string& url) {
    const auto result = run("mailroom request q hi --header \"back=$(cat)\"", url);
    return result.status == 0 ? "done" : result.err;
  };
  CHECK(call(hook.url("/ok/moved")) == "done");
  CHECK(hook.seen.wait_for_count(2).back().body == "hi");
  for (const auto& url : {hook.url("/okay"), hook.url("/ok/../no"), hook.url("/ok/%2e%2e/no"),
                          hook.url("/ok/a%2f..%2f../no"), hook.url("/ok/up"), hook.url("/ok/away"),
                          other.url("/ok/end"), "https://" + hook.address() + "/ok"})
    CHECK_THAT(call(url), Contains("not on the allow-list"));
  for (const auto& url :
       {hook.url("@" + other.address() + "/ok/end"), hook.url("/ok/end\r\nX: y"), std::string{}})
    CHECK_THAT(call(url), Contains("must hold an http or https URL"));
  CHECK_THAT(call(hook.url("/ok/round")), Contains("after 5 redirects"));
  CHECK(other.seen.items().empty());
}

TEST_CASE_METHOD(workshop, "an endpoint that hangs holds up no other") {
  endpoint hung;
  endpoint well;
  hung.answer("/", {});
  well.answer("/", {{200}});
  out("seq 40 | mailroom send q --lines --header back=" + hung.url("/"));
  out("seq 40 | mailroom send q --lines --header back=" + well.url("/"));
  start("components: {tell: {listen: q, callback: back, timeout: 10m, allow: ['" + hung.url("") +
            "', '" + well.url("") + "']}}",
        "--set mailroom.shutdown.timeout=300ms");
  well.seen.wait_for_count(40);
  CHECK(hung.seen.wait_for_count(8).size() == 8);
  stop();
  CHECK(out("mailroom dlq list q").empty());
}
