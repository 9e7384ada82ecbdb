#include "config/sandbox.hpp"

#include <mailroom/schema.hpp>

#include <fstream>
#include <sstream>

namespace {

std::string read_page() {
  std::ostringstream text;
  text << std::ifstream{SETTINGS_PAGE}.rdbuf();
  return text.str();
}

std::string with_fresh_table(std::string page) {
  const auto start = page.find("| Setting |");
  REQUIRE(start != std::string::npos);
  return page.replace(start, page.find("\n\n", start) + 1 - start, mailroom::settings_reference());
}

std::string example(const std::string& language) {
  const auto page = read_page();
  const auto fence = page.find("```" + language + "\n");
  REQUIRE(fence != std::string::npos);
  const auto start = page.find('\n', fence) + 1;
  return page.substr(start, page.find("```", start) - start);
}

} // namespace

TEST_CASE("the settings page holds the schema's table") {
  const auto page = read_page();
  if (page != with_fresh_table(page))
    FAIL("docs/settings.md is stale; refresh it with: build/debug/bin/settings_page_tests refresh");
}

TEST_CASE("refresh", "[.]") {
  const auto page = with_fresh_table(read_page());
  REQUIRE(std::ofstream{SETTINGS_PAGE} << page);
}

TEST_CASE_METHOD(sandbox, "every default passes its own checks") {
  const mailroom::settings defaults;
  for (const auto& spec : mailroom::settings_schema()) {
    CHECK_NOTHROW(defaults.text(spec.name));
    CHECK_FALSE(spec.help.empty());
  }
}

TEST_CASE_METHOD(sandbox, "the page's examples work") {
  const std::string language = GENERATE("properties", "yaml");
  write("application." + language, example(language));
  set_variable("DATA_DIR", "/data");
  const mailroom::settings loaded;
  CHECK(loaded.address("mailroom.messaging.url").path == "/data/orders.db");
  CHECK(loaded.integer("mailroom.messaging.retry.max-attempts") == 5);

  const mailroom::settings testing{{"spring.profiles.active", "test"}};
  CHECK(testing.address("mailroom.messaging.url").scheme ==
        (language == "yaml" ? "memory" : "sqlite"));
}
