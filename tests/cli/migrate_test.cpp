#include "cli/terminal.hpp"

using namespace mailroom::test;
using Catch::Contains;

TEST_CASE_METHOD(terminal, "migrate makes the tables, and a second run loses nothing") {
  CHECK_THAT(out("mailroom migrate"), Contains("sqlite:mailroom.db") && Contains("up to date"));
  out("cat mailroom.db* | grep -ac mailroom_groups");
  out("mailroom send q one; mailroom migrate");
  CHECK(take(1) == "one\n");
}

TEST_CASE_METHOD(terminal, "migrate --sql prints the script and connects to nothing") {
  CHECK_THAT(out("mailroom migrate --sql"), Contains("mailroom_groups") && !Contains("{"));
  CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE_METHOD(terminal, "migrate says when a back end has no tables") {
  CHECK_THAT(out("mailroom migrate --url memory:"), Contains("no tables"));
  CHECK_THAT(out("mailroom migrate --sql --url memory:"),
             Catch::StartsWith("-- ") && Contains("no tables"));
}

TEST_CASE_METHOD(terminal, "migrate fails on a file that is no database") {
  out("seq 1000 > notes");
  const auto result = run("mailroom migrate --url sqlite:notes");
  CHECK(result.status != 0);
  CHECK(result.out.empty());
  CHECK_THAT(result.err, Contains("notes"));
}
