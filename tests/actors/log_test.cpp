#include "support/process.hpp"
#include "support/scratch.hpp"

#include <catch2/catch.hpp>

#include <mailroom/descriptor.hpp>
#include <mailroom/testing.hpp>

#include <fcntl.h>

namespace mailroom::test {
namespace {

using namespace std::chrono_literals;

/// Takes this process's standard error while it lives.
class overheard {
public:
  overheard() {
    const descriptor file{::creat((folder_.path() / "log").c_str(), 0600)};
    ::dup2(file.get(), STDERR_FILENO);
  }
  ~overheard() { ::dup2(original_.get(), STDERR_FILENO); }
  overheard(const overheard&) = delete;
  overheard& operator=(const overheard&) = delete;

  std::string text() const { return folder_.read("log"); }

private:
  scratch folder_;
  descriptor original_{::dup(STDERR_FILENO)};
};

TEST_CASE_METHOD(overheard, "an outage is logged once, however many messages meet it") {
  testing::harness shop;
  shop.app().listen("orders", [](int) { throw unavailable{"the ledger is away"}; });
  shop.app().send_batch("orders", std::vector<int>(100));
  shop.advance(10s);
  const auto lines = lines_of(text());
  REQUIRE(lines.size() == 1);
  CHECK_THAT(lines[0], Catch::Contains("orders/") && Catch::EndsWith("the ledger is away"));
}

TEST_CASE_METHOD(overheard, "a JSON log line stays one object, whatever the error holds") {
  testing::harness shop{{{"mailroom.log.format", "json"}}};
  shop.app().listen("orders", [](int) { throw reject{"a \"b\"\n%v \xff{}"}; });
  shop.deliver("orders", 1);
  const auto read = run({.args = {"python3", "-c",
                                  "import datetime, json, sys\n"
                                  "line = json.loads(sys.stdin.buffer.read())\n"
                                  "datetime.datetime.fromisoformat(line['time'])\n"
                                  "print(line['level'], ascii(line['message'][-12:]))"},
                         .input = text()});
  INFO(text() << read.err);
  CHECK(read.out == "warning 'a \"b\"\\n%v \\ufffd{}'\n");
}

} // namespace
} // namespace mailroom::test
