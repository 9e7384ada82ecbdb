#include "cli/terminal.hpp"

#include <fstream>

using namespace mailroom::test;
using Catch::Contains;
using Catch::StartsWith;

TEST_CASE_METHOD(terminal, "--version prints the version") {
  CHECK(out("mailroom --version") == "mailroom " MAILROOM_VERSION "\n");
}

TEST_CASE_METHOD(terminal, "each --help shows an example that runs") {
  const std::string name =
      GENERATE("", "send", "listen", "work", "request", "run", "declare", "forget", "dlq",
               "dlq list", "dlq replay", "dlq purge", "status", "config", "migrate", "pause",
               "resume", "stop", "completion");
  const auto help = out("mailroom " + name + " --help");
  const std::string heading = "\nExample:\n";
  REQUIRE_THAT(help, Contains(heading));
  const auto example = help.substr(help.find(heading) + heading.size());
  CHECK_THAT(example, Contains("mailroom " + name));
  out(example);
}

TEST_CASE_METHOD(terminal, "the examples in the manual print what it says") {
  // Ids and ages differ from run to run.
  const auto steady = [&](const std::string& text) {
    return out("sed -E 's/[0-9a-f]{8}-[0-9a-f-]{27}| [0-9]+m?s$/*/'", text);
  };
  std::ifstream manual{MAILROOM_MANUAL};
  const auto rest_of_block = [&] {
    std::string block;
    for (std::string line; std::getline(manual, line) && line != "```";)
      block += line + "\n";
    return block;
  };
  std::string printed;
  int compared = 0;
  for (std::string line; std::getline(manual, line);) {
    if (line == "```sh")
      printed = out(rest_of_block());
    if (line == "```text") {
      CHECK(steady(printed) == steady(rest_of_block()));
      ++compared;
    }
  }
  CHECK(compared > 0);
}

TEST_CASE_METHOD(terminal, "wrong usage is one line, exit 2, and creates nothing") {
  const auto [words, cause] = GENERATE(table<std::string, std::string>({
      {"", "no command given"},
      {"sned q x", "did you mean 'send'?"},
      {"frobnicate", "send, listen, work"},
      {"dlq", "list, replay, purge"},
      {"dlq reply q", "did you mean 'dlq replay'?"},
      {"--url memory: status", "after the command's name"},
      {"status --jsno", "did you mean --json?"},
      {"status now", "too many arguments"},
      {"send", "DEST is missing"},
      {"send q -x", "put -- before"},
      {"send q x --key", "--key"},
      {"send q x --key a --key b", "more than once"},
      {"send q x --header plain", "NAME=VALUE"},
      {"send q x --header a=1 --header a=2", "given twice"},
      {"send q x --priority 10", "from 0 to 9"},
      {"send q x --delay soon", "--delay"},
      {"send q x --lines", "leave out PAYLOAD"},
      {"send q --lines --id one", "--id"},
      {"send q --key-field id", "needs --lines"},
      {"send q --lines --key a --key-field id", "both set the key"},
      {"send 'a b' x", "a b"},
      {"send '' --lines", "name"},
      {"listen q --count 0", "--count"},
      {"listen q --group 'a b'", "a b"},
      {"work q cat", "COMMAND must follow --"},
      {"work q --concurrency 0 -- cat", "--concurrency"},
      {"work q --timeout 0 -- cat", "--timeout"},
      {"work q --in-flight 2 -- cat", "needs stream"},
      {"run absent.yaml", "absent.yaml"},
      {"work q -- no-such-command", "no such command"},
      {"work q -- 'echo hello'", "sh -c"},
      {"declare q --from 2030-02-30T00:00:00Z", "--from"},
      {"declare q --from 2030-01-01T00:00:00", "with its zone"},
      {"forget q", "needs --group"},
      {"dlq purge q --id ''", "empty value"},
      {"dlq purge q --group= --json", "empty value"},
      {"status --set mailroom.messaging.leese=1s", "did you mean mailroom.messaging.lease?"},
      {"status --config absent.yaml", "absent.yaml"},
      {"status --url pigeon://loft", "pigeon"},
      {"status --url 'not a url'", "URL"},
      {"config mailroom.lease", "did you mean"},
  }));
  CHECK_THAT(error(2, "mailroom " + words), StartsWith("mailroom: ") && Contains(cause));
  CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE_METHOD(terminal, "a file that is not our database is refused and left untouched") {
  const std::string words = GENERATE("send q x", "send q --lines", "listen q", "work q -- cat",
                                     "declare q", "dlq list q", "status");
  const std::string notes(5000, 'n');
  folder.write("notes.txt", notes);
  const auto result = run("MAILROOM_MESSAGING_URL=sqlite:notes.txt mailroom " + words, "x\n");
  INFO(words << "\n" << result.err);
  CHECK(result.status != 0);
  CHECK(lines_of(result.err).size() == 1);
  CHECK_THAT(result.err, Contains("notes.txt"));
  CHECK(folder.read("notes.txt") == notes);
  CHECK(out("ls") == "notes.txt\n");
}

TEST_CASE_METHOD(terminal, "closed standard streams are not given to the database") {
  out("mailroom send q first");
  CHECK_THAT(error(1, "mailroom send q <&-"), Contains("cannot read standard input"));
  CHECK_THAT(error(1, "mailroom send q second >&-"), Contains("the message was sent"));
  CHECK(run("mailroom listen q --group mailroom <&- >&- 2>&-").status == 1);
  CHECK(take(2) == "first\nsecond\n");
}

TEST_CASE_METHOD(terminal, "config shows values and their sources, and hides secrets") {
  folder.write("mine.properties", "mailroom.messaging.lease=7s\n");
  const auto shown = out("MAILROOM_LOG_LEVEL=warn mailroom config --config mine.properties "
                         "--url redis://ada:hunter2@broker.invalid | tr -s ' '");
  CHECK_THAT(shown, Contains("mailroom.messaging.lease 7s mine.properties") &&
                        Contains("mailroom.log.level warn environment") &&
                        Contains("mailroom.messaging.timeout 5s default") &&
                        Contains("broker.invalid flags") && !Contains("hunter2"));
  CHECK(out("mailroom config mailroom.messaging.lease --set mailroom.messaging.lease=9s") ==
        "9s\n");
}
