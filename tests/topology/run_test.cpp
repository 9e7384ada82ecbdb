#include "topology/workshop.hpp"

#include <fstream>
#include <set>

#include <netinet/in.h>
#include <unistd.h>

using namespace mailroom::test;
using Catch::Contains;

TEST_CASE_METHOD(workshop, "a mistake is reported with its line, its key and the way out") {
  const auto [component, cause] = GENERATE(table<std::string, std::string>({
      {"{listen: q, comand: [cat]}", "'comand' is not a key; did you mean command?"},
      {"{listen: q, to: r, retry: {max-atempts: 2}}", "did you mean retry.max-attempts?"},
      {"{listen: q, to: r, backoff: 1s}", "did you mean retry.backoff?"},
      {"{listen: q, route: [{heder: a, to: r}]}", "did you mean header?"},
      {"{listen: q, route: [{to: r}, {header: a, to: s}]}", "put it last"},
      {"{listen: q, route: {to: r}}", "a list of rules"},
      {"{listen: q, to: r, concurrency: many}", "concurrency takes a whole number"},
      {"{listen: q, to: r, stream: true}", "stream does not apply to a bridge"},
      {"{listen: q, to: [r, s]}", "to takes one value"},
      {"{listen: q, to: }", "to has no value"},
      {"{listen: q, to: 'a b'}", "not a destination name"},
      {"{listen: q, to: '${ABSENT}'}", "'ABSENT' has no value"},
      {"{listen: q}", "does nothing"},
      {"{to: q}", "nothing feeds"},
      {"{listen: q, http: /q, to: r}", "only one of"},
      {"{http: orders, to: r}", "a plain path"},
      {"{http: /taken, to: r}", "first already serves /taken"},
      {"{listen: q, command: [./absent]}", "no such command"},
      {"{listen: q, command: cat -n}", "each word apart"},
      {"{listen: q, command: [./crlf]}", "CRLF"},
      {"{listen: q, command: [cat], to: q}", "loop for ever: q -> (second) -> q"},
      {"{listen: q, route: [{header: a, to: q}]}", "loop for ever"},
      {"{cron: '61 * * * *', to: r}", "minute"},
      {"{cron: '* * * * *', zone: Mars/Base, to: r}", "zone: "},
      {"{listen: q, to: r, rate: often}", "such as 5/1m"},
      {"{listen: q, callback: url}", "needs allow"},
      {"{listen: q, post: 'https://ada:hunter2@a.invalid'}", "takes URLs"},
      {"{listen: q, to: r, url: 'pigeon://ada:hunter2@loft'}", "unknown scheme"},
  }));
  out("printf '#!/bin/sh\\r\\n' > crlf; chmod +x crlf");
  folder.write("t.yaml", "components:\n  first: {http: /taken, to: in}\n  second: " + component);
  CHECK_THAT(error(2, "mailroom run t.yaml --check"),
             Contains("t.yaml:3: second: ") && Contains(cause) && !Contains("hunter2"));
  CHECK(out("ls") == "crlf\nt.yaml\n");
}

TEST_CASE_METHOD(workshop, "mistakes outside a component are reported too") {
  const std::string one = "components: {copy: {listen: q, to: r}}\n";
  const auto [text, cause] = GENERATE_COPY(table<std::string, std::string>({
      {one + "setings: {a: b}", "t.yaml:2: 'setings' is not a key at the top of a topology; did"},
      {one + "settings: {mailroom.messaging.leese: 1s}", "t.yaml:2: 'mailroom.messaging.leese'"},
      {one + "settings: {mailroom.messaging.lease: soon}", "t.yaml:2: mailroom.messaging.lease"},
      {one + "---\n" + one, "t.yaml:3: a second document"},
      {"components:\n- {listen: q, to: r}", "t.yaml:2: components takes a map"},
      {"components: {a.b: {listen: q, to: r}}", "name holds no '.'"},
      {"", "has no components"},
      {"components: {copi: {listen: q, to: r}}", "did you mean copi?"},
  }));
  folder.write("t.yaml", text);
  CHECK_THAT(error(2, "mailroom run t.yaml --only copy"), Contains(cause));
}

TEST_CASE_METHOD(workshop, "a file reads the same however it is saved or spelled") {
  folder.write("t.yaml", "\xef\xbb\xbf---\r\nx-shared: &shared {Max_Attempts: 2}\r\nComponents:\r\n"
                         "  copy:\r\n    Listen: q\r\n    to: r\r\n    ordered: Yes\r\n"
                         "    retry: *shared\r\n");
  CHECK(out("mailroom run t.yaml --check") == "q\n└─ copy: bridge -> r\n");
}

TEST_CASE_METHOD(workshop, "a loop that a route can end, and a near miss, are warnings") {
  folder.write("t.yaml", R"(components:
  step: {listen: q, command: [cat], to: r}
  test: {listen: r, route: [{field: done, to: finished}, {to: q}]}
  last: {listen: finishd, command: [cat]})");
  const auto result = run("mailroom run t.yaml --check");
  CHECK(result.status == 0);
  CHECK_THAT(result.err, Contains("there is a loop") && Contains("did you mean finished?"));
  CHECK_THAT(result.out, Contains("otherwise -> q (as above)"));
}

TEST_CASE_METHOD(workshop, "a command runs beside its file, and its output is sent on") {
  folder.write("below/job", "#!/bin/sh\ngrep -v skip | sed \"s/^/$(cat prefix)$WORD /\"\n"
                            "mailroom send nested hi >&2\n");
  folder.write("below/prefix", "say-");
  folder.write("below/t.yaml", R"(settings: {mailroom.messaging.url: "sqlite:own.db"}
components: {say: {listen: q, command: [./job], env: {WORD: "${GREETING:hello}"}, to: r}})");
  const std::string url = " --url sqlite:own.db";
  out("chmod +x below/job; mailroom send q skip" + url);
  out("mailroom send q ada --id 7 --key k --header h=1 --header content-type=text/csv" + url);
  process running{script("exec mailroom run below/t.yaml")};
  CHECK(watch("r", 1, "--json" + url) ==
        R"({"id":"say:7","destination":"r","key":"k","headers":{"h":"1"},"attempt":1,)"
        R"("payload":"say-hello ada\n"})"
        "\n");
  CHECK(watch("nested", 2, url) == "hi\nhi\n");
}

TEST_CASE_METHOD(workshop, "an input is not acknowledged while its output cannot be sent") {
  out("mailroom declare r --group slow; mailroom send r full; mailroom send q next");
  start(
      R"(settings: {mailroom.messaging.destinations.r.max-backlog: 1, mailroom.messaging.timeout: 500ms}
components: {pipe: {listen: q, command: [sh, -c, 'echo ran >&2; cat'], to: r}})");
  runner->wait_for_line("ran");
  CHECK_THAT(out("sleep 0.7; mailroom status --json"),
             Contains(R"("name":"pipe","ready":0,"in_flight":1)"));
  CHECK(watch("r", 2, "--group slow") == "full\nnext\n");
  stop();
  CHECK(std::ranges::count(lines_of(runner->out()), "ran") == 1);
}

TEST_CASE_METHOD(workshop, "a route takes the first rule that fits") {
  start(R"(components:
  split:
    listen: q
    route:
      - {header: Region, equals: [eu, ch], to: europe}
      - {field: order.total, equals: 1.50, to: cheap}
      - {field: test, equals: true, drop: true}
      - {field: order, to: rest})");
  out(R"(mailroom send q '{"order": {"total": 1.50}}' --header region=ch --id 1 --key k)");
  out("mailroom send q --lines", R"({"test": true, "order": 1}
{"items": [{"order": {"total": 1.50}}], "order": {"total": 2}}
{"order": {"total": 1.50}}
not JSON)");
  CHECK_THAT(watch("europe", 1, "--json"),
             Contains(R"("id":"1","destination":"europe","key":"k","headers":{"region":"ch"})"));
  CHECK(watch("cheap") == "{\"order\": {\"total\": 1.50}}\n");
  CHECK_THAT(watch("rest"), Contains("items"));
  CHECK_THAT(watch("q.dlq", 1, "--json"), Contains("not JSON") && Contains("no rule"));
  CHECK(out(R"(mailroom request q '{"test": true}' --timeout 10s)").empty());
}

TEST_CASE_METHOD(workshop, "bridges keep id, key, headers and order, in both directions") {
  start(R"(components:
  out: {listen: q, url: "sqlite:far.db", to: q}
  back: {listen: q, listen-url: "sqlite:far.db", to: home})");
  out("mailroom send q hi --id 1 --key k --header h=v");
  for (const auto& copy : {watch("q", 1, "--json --url sqlite:far.db"), watch("home", 1, "--json")})
    CHECK_THAT(copy, Contains(R"("id":"1")") && Contains(R"("key":"k","headers":{"h":"v"})"));
  out("seq 200 | mailroom send q --lines --key k");
  CHECK(watch("home", 201) == "hi\n" + out("seq 200"));
  stop();
}

TEST_CASE_METHOD(workshop, "bridges keep id, key and headers between two kinds of broker",
                 "[.server]") {
  const char* const server = std::getenv("MAILROOM_MESSAGING_URL");
  REQUIRE(server != nullptr);
  const std::string far = "'" + std::string{server} + "'";
  start("components:\n  out: {listen: q, url: " + far + ", to: q}\n" +
        "  back: {listen: q, listen-url: " + far + ", to: home}");
  out(R"(printf '\xff\0' | mailroom send q --id 1 --key k --header h=v)");
  for (const auto& copy : {watch("q", 1, "--json --url " + far), watch("home", 1, "--json")})
    CHECK_THAT(copy, Contains(R"("id":"1")") && Contains(R"("key":"k","headers":{"h":"v"})") &&
                         Contains(R"("payload_base64":"/wA=")"));
  stop();
}

TEST_CASE_METHOD(workshop, "the listeners of every broker hear a signal at once") {
  const std::string far = " --url sqlite:far.db";
  out("mailroom send q x; seq 2 | mailroom send q --lines" + far);
  start(R"(components:
  near: {listen: q, command: [sh, -c, 'echo near began >&2; exec sleep 600']}
  far: {listen: q, listen-url: "sqlite:far.db", command: [sh, -c, 'echo far began >&2; exec sleep 600']})",
        "--set mailroom.shutdown.timeout=10m");
  runner->wait_for_line("near began");
  runner->wait_for_line("far began");
  runner->signal(SIGTERM);
  runner->signal(SIGINT);
  CHECK(runner->wait().status == 0);
  CHECK_THAT(watch("q", 1, "--group near --json"), Contains(R"("attempt":1)"));
  CHECK_THAT(watch("q", 2, "--group far --json" + far), !Contains(R"("attempt":2)"));
}

TEST_CASE_METHOD(workshop, "a request that comes to cross during a shutdown stays queued") {
  const std::string far = " --url sqlite:far.db";
  start(R"(components:
  in: {listen: q, listen-url: "sqlite:far.db", to: r,
       command: [sh, -c, 'echo began >&2; sleep 1; cat']})");
  const process caller{script("exec mailroom request q hi --timeout 10m" + far)};
  runner->wait_for_line("began");
  stop();
  CHECK(out("mailroom dlq list q" + far).empty());
  CHECK(watch("q", 1, "--group in" + far) == "hi\n");
}

TEST_CASE_METHOD(workshop, "a request finds its way back through a route, a pipe and a bridge") {
  start(R"(components:
  split: {listen: q, route: [{to: r}]}
  shout: {listen: r, command: [tr, a-z, A-Z], to: s}
  out: {listen: s, url: "sqlite:far.db", to: t}
  end: {listen: t, listen-url: "sqlite:far.db", command: [grep, -v, BAD], retry: {max-attempts: 1}})");
  CHECK(out("mailroom request q hi") == "HI\n");
  CHECK_THAT(error(1, "mailroom request q bad"), Contains("'end': exit status 1"));
  stop();
}

TEST_CASE_METHOD(workshop, "a schedule sends once a firing, however many replicas run it") {
  start("components: {tick: {cron: '* * * * * *', zone: Asia/Tokyo, to: q, headers: {h: v}}}");
  const process replica{script("exec mailroom run t.yaml")};
  const auto sent = lines_of(watch("q", 3, "--json"));
  CHECK(std::set(sent.begin(), sent.end()).size() == 3);
  CHECK_THAT(sent[0],
             Contains(R"("id":"tick:2)") && Contains(R"(+09:00\"}")") && Contains(R"({"h":"v"})"));
  stop();
}

TEST_CASE_METHOD(workshop, "--only needs nothing of the others, and keeps their messages") {
  start(R"(components:
  here: {listen: q, to: r}
  there: {listen: q, command: [./absent, "${ITS_SECRET}"]})",
        "--only here");
  out("mailroom send q hi");
  CHECK(watch("r") == "hi\n");
  await_status(R"("name":"there","ready":1)");
}

TEST_CASE_METHOD(workshop, "SIGHUP changes only what was edited, and refuses a bad edit") {
  folder.write(
      "pid",
      R"(while read -r line; do echo "${line%%,*},\"outcome\":\"done\",\"reply\":$$}"; done)");
  const auto worker = [](const std::string& name, const std::string& more = "") {
    return "  " + name + ": {listen: " + name + ", stream: true, command: [sh, pid]" + more + "}\n";
  };
  const auto edit = [&](const std::string& text, const std::string& logged) {
    folder.write("t.yaml", text);
    runner->signal(SIGHUP);
    return runner->wait_for_line(logged);
  };
  const auto pid_of = [&](const std::string& name) {
    return out("mailroom request " + name + " x");
  };
  start("components:\n" + worker("kept") + worker("changed") + worker("removed"));
  const auto kept = pid_of("kept");
  const auto changed = pid_of("changed");
  const auto removed = pid_of("removed");

  CHECK_THAT(edit("components:\n" + worker("kept", ", strem: 1"), "strem"), Contains("refused"));
  edit("settings: {mailroom.messaging.lease: 9s}\ncomponents:\n" + worker("kept"), "a restart");
  CHECK(pid_of("removed") == removed);

  edit("components:\n" + worker("added") + worker("kept") + worker("changed", ", timeout: 1m"),
       "applied");
  CHECK(pid_of("kept") == kept);
  CHECK(pid_of("changed") != changed);
  CHECK_FALSE(pid_of("added").empty());
  await_end(changed);
  await_end(removed);
  stop();
}

namespace {

std::string free_port() {
  const int socket = ::socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  REQUIRE(::bind(socket, reinterpret_cast<sockaddr*>(&address), size) == 0);
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  ::close(socket);
  return std::to_string(ntohs(address.sin_port));
}

} // namespace

TEST_CASE_METHOD(workshop, "the examples of a page print what it says", "[pages]") {
  const std::filesystem::path page =
      GENERATE("docs/topologies.md", "samples/pipeline/README.md",
               "samples/password-reset/README.md", "samples/spooled-intake/README.md");
  const auto port = free_port();
  out("cp -r '" MAILROOM_ROOT "/" + page.parent_path().string() + "'/* .; sed -i 's/8780/" + port +
      "/g; s/8781/" + free_port() + "/g' $(find . -type f)");

  std::map<std::string, std::string> blocks;
  std::string fence;
  std::ifstream text{folder / page.filename().string()};
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with("```"))
      fence = line.substr(3);
    else
      blocks[fence] += line + '\n';
  }
  folder.write("orders.yaml", blocks["yaml orders.yaml"]);
  INFO(page);
  REQUIRE_FALSE(blocks["text"].empty());
  CHECK(out("export MAILROOM_HTTP_ADDRESS=127.0.0.1:" + port + "\n" + blocks["sh"]) ==
        blocks["text"]);
}
