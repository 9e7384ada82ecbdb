#include "cli/terminal.hpp"

namespace mailroom::test {
namespace {

using Catch::Contains;

/// Each process gets 512 MiB, 10 s of CPU time, and files of 128 MiB.
struct capped_terminal : terminal {
  static std::string capped(const std::string& text) {
    return "ulimit -d 524288 -t 10 -f 131072; set +o pipefail; " + text;
  }

  std::string works(const std::string& text) const { return out(capped(text)); }

  std::string refusal(const std::string& text) const {
    const auto line = error(2, capped(text));
    CHECK(line.size() < 400);
    return line.substr(0, 400);
  }

  std::string refusal_of_settings(const std::string& name, const std::string& content) const {
    return refusal("mailroom config --config " + folder.write(name, content));
  }

  std::string refusal_of_topology(const std::string& content) const {
    return refusal("mailroom run --check " + folder.write("t.yaml", content));
  }

  /// The error with which a worker, started with these words, fails a request for good.
  std::string failure_of_request(const std::string& words) const {
    const process worker{script(capped(
        "exec mailroom work q --set mailroom.messaging.retry.max-attempts=1 " + words + " 2>log"))};
    return error(1, "mailroom request q text --id one");
  }
};

/// Repeats the pattern, with the count so far in place of each `#`.
std::string repeated(std::size_t times, std::string_view pattern) {
  std::string text;
  for (std::size_t count = 0; count < times; ++count)
    for (const char letter : pattern)
      letter == '#' ? text.append(std::to_string(count)) : text.append(1, letter);
  return text;
}

std::string alias_bomb() {
  std::string text = "x-0: &a0 [x, x]\n";
  for (int level = 1; level < 30; ++level) {
    const auto below = "*a" + std::to_string(level - 1) + ", ";
    text += "x-" + std::to_string(level) + ": &a" + std::to_string(level) + " [" +
            repeated(9, below) + "x]\n";
  }
  return text;
}

} // namespace

TEST_CASE_METHOD(capped_terminal, "endless input is refused at the limit on a payload") {
  for (const std::string words : {"send q", "send q --lines", "request q", "cache put c key"})
    CHECK_THAT(refusal("mailroom " + words + " </dev/zero"), Contains("mailroom.limits.payload"));
  CHECK_THAT(refusal("head -c 16777217 /dev/zero | mailroom send q"), Contains("16777216"));

  works("head -c 16M /dev/zero | mailroom send q");
  works("(head -c 16M /dev/zero; printf '\\r\\n') | mailroom send q --lines");
  CHECK(works("mailroom listen q --count 2 | tr -d '\\n' | wc -c") == "33554432\n");
}

TEST_CASE_METHOD(capped_terminal, "a line's JSON, and its key, are refused past their limits") {
  const std::string send = "mailroom send q --lines --key-field key <lines";
  const auto nested = [](std::size_t depth) {
    return R"({"key":1,"a":)" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  for (const std::size_t depth : {129, 8'000'000}) {
    folder.write("lines", nested(depth));
    CHECK_THAT(refusal(send), Contains("mailroom.limits.json-depth"));
  }
  folder.write("lines", R"({"key":")" + std::string(8'000'000, 'k') + R"("})");
  CHECK_THAT(refusal(send), Contains("mailroom.limits.headers"));
  folder.write("lines", nested(128));
  works(send);
}

TEST_CASE_METHOD(capped_terminal, "lines that end in CR alone are not taken for one message") {
  CHECK_THAT(refusal(R"(printf 'a\rb\r' | mailroom send q --lines)"), Contains("CR alone"));
  works(R"(printf 'a\rb\nc\r' | mailroom send q --lines)");
  CHECK(take(2) == "a\rb\nc\n");
}

TEST_CASE_METHOD(capped_terminal, "long arguments are refused in a short line") {
  const auto with_long = [&](const std::string& words) {
    return refusal("long=$(printf %0120000d 0); mailroom " + words);
  };
  CHECK_THAT(with_long("send $long text"), Contains("mailroom.limits.name"));
  CHECK_THAT(with_long("send q text --id $long"), Contains("mailroom.limits.name"));
  CHECK_THAT(with_long("declare q --group $long"), Contains("mailroom.limits.name"));
  CHECK_THAT(with_long("send q text --key $long"), Contains("mailroom.limits.headers"));
  CHECK_THAT(with_long("send q text --header a=$long"), Contains("mailroom.limits.headers"));
  CHECK_THAT(with_long("cron $long"), Contains("cron"));
  CHECK_THAT(refusal("mailroom cron '0 0 30 2 *'"), Contains("never"));
  CHECK_THAT(refusal("mailroom cron @daily --count 1000000000"), Contains("100000"));
  CHECK_THAT(refusal("mailroom work q --concurrency 1000000 -- true"), Contains("1024"));
}

TEST_CASE_METHOD(capped_terminal, "a settings file is bounded in size, depth and expansion") {
  CHECK_THAT(refusal("mailroom config --config /dev/zero"),
             Contains("mailroom.limits.settings-file"));
  CHECK_THAT(refusal_of_settings("s.yaml", "a: " + std::string(1'000'000, '[')),
             Contains("64 levels"));
  for (const auto& text : {alias_bomb(), std::string{"a: &a [*a]"}})
    CHECK_THAT(refusal_of_settings("s.yaml", text), Contains("aliases"));
  CHECK_THAT(
      refusal_of_settings("s.properties", "spring.profiles.active=" + repeated(99'999, "p#,")),
      Contains("64 profiles"));

  auto largest = repeated(1000, "mailroom.messaging.destinations.d#.max-backlog=${SOME:5}\n");
  largest.resize(1 << 20, '\n');
  works("mailroom config --config " + folder.write("s.properties", largest));
  CHECK_THAT(refusal_of_settings("s.properties", largest + '\n'), Contains("1048576"));
}

TEST_CASE_METHOD(capped_terminal,
                 "placeholders are bounded in depth, and in size for a whole file") {
  const auto nested = [](std::size_t depth) {
    return "mailroom.application.name=" + repeated(depth, "${a:") + "x" + repeated(depth, "}");
  };
  CHECK_THAT(refusal_of_settings("s.properties", nested(200'000)), Contains("32 deep"));
  works("mailroom config --config " + folder.write("s.properties", nested(31)));

  const std::string big(500'000, 'x');
  const auto many = repeated(8000, "mailroom.cache.c#.ttl=${${big}:1s}\n");
  CHECK_THAT(refusal_of_settings("s.properties", "big=" + big + "\n" + many), Contains("4 MiB"));
  CHECK_THAT(refusal_of_topology("settings: {big: " + big +
                                 "}\ncomponents:\n c:\n  listen: q\n  command: [cat]\n  env:\n" +
                                 repeated(20'000, "   E#: ${big}\n")),
             Contains("4 MiB"));
}

TEST_CASE_METHOD(capped_terminal, "a topology is bounded in size, components and expansion") {
  CHECK_THAT(refusal("truncate -s 100M t.yaml; mailroom run t.yaml --check"),
             Contains("mailroom.limits.settings-file"));
  CHECK_THAT(refusal_of_topology(alias_bomb()), Contains("aliases"));
  const auto component =
      " c#: {listen: #" + std::string(190, 'a') + ", to: #" + std::string(190, 'b') + "}\n";
  CHECK_THAT(refusal_of_topology("components:\n" + repeated(2000, component)), Contains("1000"));
  works("mailroom run --check " +
        folder.write("t.yaml", "components:\n" + repeated(1000, component)));
}

TEST_CASE_METHOD(capped_terminal, "a command with endless output for a reply is stopped") {
  CHECK_THAT(failure_of_request("-- cat /dev/zero"), Contains("mailroom.limits.payload"));
}

TEST_CASE_METHOD(capped_terminal, "a command's reply may be as large as a payload") {
  const process worker{script(capped("exec mailroom work q -- head -c 16M /dev/zero"))};
  CHECK(works("mailroom request q text | wc -c") == "16777216\n");
}

TEST_CASE_METHOD(capped_terminal, "only the end of a command's errors is kept") {
  CHECK(failure_of_request("-- sh -c 'head -c 50M /dev/zero | tr -c a a >&2; exit 1'").size() <
        1200);
}

TEST_CASE_METHOD(capped_terminal, "a stream worker's endless line fails its message") {
  CHECK_THAT(failure_of_request("--stream -- sh -c 'read -r line; cat /dev/zero'"),
             Contains("mailroom.limits.payload"));
}

TEST_CASE_METHOD(capped_terminal,
                 "a stream worker's answer that nests too deep fails its message") {
  folder.write("answer", R"({"id":"one","outcome":"done","reply":)" + std::string(4'000'000, '[') +
                             std::string(4'000'000, ']') + "}\n");
  CHECK_THAT(failure_of_request("--stream -- sh -c 'read -r line; cat answer -'"),
             Contains("mailroom.limits.json-depth"));
}

TEST_CASE_METHOD(capped_terminal, "an endless HTTP body or head is refused") {
  folder.write("t.yaml", "components: {in: {http: /in, to: q}}");
  process runner{
      script(capped("exec mailroom run t.yaml --set mailroom.http.address=127.0.0.1:0 "
                    "--set mailroom.http.intake-token=0123456789abcdef0123456789abcdef 2>&1"))};
  const auto line = runner.wait_for_line("127.0.0.1:");
  runner.wait_for_line("info: running");
  const auto port = std::to_string(std::stoi(line.substr(line.find("127.0.0.1:") + 10)));
  // Writes for as long as the server reads, and gives the status.
  const auto status_of = [&](const std::string& header, const std::string& writer) {
    return works("exec 3<>/dev/tcp/127.0.0.1/" + port +
                 R"(; printf 'POST /in HTTP/1.1\r\nHost: here\r\n)"
                 R"(Authorization: Bearer 0123456789abcdef0123456789abcdef\r\n)" +
                 header + "' >&3; " + writer +
                 " >&3 2>log & read -r _ status _ <&3; kill $! || true; echo $status");
  };
  CHECK(status_of("Long: ", "tr -c a a </dev/zero") == "431\n");
  CHECK(status_of(R"(Content-Length: 99999999999\r\n\r\n)", "cat /dev/zero") == "413\n");
  CHECK(status_of(R"(Transfer-Encoding: chunked\r\n\r\n)",
                  R"(printf -v chunk '1000\r\n%04096d\r' 0; yes "$chunk")") == "413\n");
  CHECK(status_of(R"(Content-Length: 16777216\r\n\r\n)", "head -c 16M /dev/zero") == "202\n");
}

} // namespace mailroom::test
