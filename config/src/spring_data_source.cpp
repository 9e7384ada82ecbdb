#include "secrets.hpp"
#include "spring.hpp"
#include "text.hpp"
#include "url_text.hpp"
#include "values.hpp"

#include <array>
#include <utility>

namespace mailroom::detail {
namespace {

// A JDBC URL's options. Those that nothing takes tune the Java driver, and are dropped.
class jdbc_options {
public:
  explicit jdbc_options(url& address) {
    for (const auto& [name, value] : std::exchange(address.query, {}))
      options_[lower(name)] = value;
  }

  std::optional<std::string> take(const char* name) {
    auto taken = options_.extract(name);
    return taken ? std::optional{std::move(taken.mapped())} : std::nullopt;
  }

  bool take_flag(const char* name) {
    const auto value = take(name);
    return value && (value->empty() || parse_flag(*value));
  }

  // Dropping one of these could weaken the connection's security.
  void refuse_leftover_security() const {
    for (const auto& [name, value] : options_)
      for (const auto* word : {"ssl", "tls", "certificate", "store", "gss", "channelbinding"})
        if (name.find(word) != npos)
          refuse("the option {} has no counterpart outside Java; set mailroom.db.url", quote(name));
  }

private:
  std::map<std::string, std::string> options_;
};

void translate_postgres(jdbc_options& options, url& address) {
  constexpr std::array<std::pair<const char*, const char*>, 10> renamed{{
      {"sslmode", "sslmode"},
      {"sslcert", "sslcert"},
      {"sslkey", "sslkey"},
      {"sslpassword", "sslpassword"},
      {"sslrootcert", "sslrootcert"},
      {"gssencmode", "gssencmode"},
      {"channelbinding", "channel_binding"},
      {"applicationname", "application_name"},
      {"connecttimeout", "connect_timeout"},
      {"options", "options"},
  }};
  address.scheme = "postgres";
  if (options.take_flag("ssl"))
    address.query["sslmode"] = "verify-full";
  for (const auto& [java, native] : renamed)
    if (auto value = options.take(java))
      address.query[native] = std::move(*value);
  if (const auto role = options.take("targetservertype"); role == "primary" || role == "master")
    address.query["target_session_attrs"] = "read-write";
  if (const auto schema = options.take("currentschema")) {
    auto& switches = address.query["options"];
    switches += switches.empty() ? "-csearch_path=" : " -csearch_path=";
    // The server splits these at spaces, unless escaped.
    for (const char c : *schema)
      switches.append(c == ' ' || c == '\\' ? "\\" : "").push_back(c);
  }
}

void translate_mysql(jdbc_options& options, url& address) {
  // MariaDB's driver has other words than MySQL's for the same modes.
  static const std::map<std::string, std::string> mariadb_modes{{"DISABLE", "DISABLED"},
                                                                {"TRUST", "REQUIRED"},
                                                                {"VERIFY-CA", "VERIFY_CA"},
                                                                {"VERIFY-FULL", "VERIFY_IDENTITY"}};
  const bool is_mariadb = std::exchange(address.scheme, "mysql") == "mariadb";
  const auto use_tls = options.take("usessl");
  const bool required = options.take_flag("requiressl");
  const bool verified = options.take_flag("verifyservercertificate");
  auto mode = upper(options.take("sslmode").value_or(""));
  if (mariadb_modes.contains(mode))
    mode = mariadb_modes.at(mode);
  if (mode.empty() && use_tls && !parse_flag(*use_tls))
    mode = "DISABLED";
  if (mode.empty() && (use_tls || required || verified))
    mode = is_mariadb ? "VERIFY_IDENTITY" : verified ? "VERIFY_CA" : "REQUIRED";
  if (!mode.empty())
    address.query["ssl-mode"] = mode;
}

// Java's drivers read options as a form's: '+' is a space, and '@' and '#' need no escape.
std::string with_strict_query(std::string_view text) {
  std::string strict{take_until(text, "?")};
  // Without an '=' before it, an '@' ends a password that holds a '?'.
  if (text.find('@') < text.find('='))
    return strict.append(text);
  for (const char c : text)
    strict += c == '+' ? "%20" : c == '@' ? "%40" : c == '#' ? "%23" : std::string(1, c);
  return strict;
}

std::string translate(std::string_view text, const std::string& user, const std::string& password) {
  skip(text, "jdbc:");
  if (skip(text, "sqlite:")) {
    skip(text, "file:");
    return fmt::format("sqlite:{}", take_until(text, "?"));
  }
  const auto driver = lower(take_until(text, ":"));
  const bool is_postgres = driver == "postgresql" || driver == "postgres";
  if (!is_postgres && driver != "mysql" && driver != "mariadb")
    refuse("only PostgreSQL, MySQL, MariaDB and SQLite URLs can be used; set mailroom.db.url");
  if (!is_postgres && !text.starts_with("://"))
    refuse("only the form jdbc:{}://HOST/DATABASE can be used; set mailroom.db.url", driver);
  skip(text, ":");
  const auto* start = text.starts_with("//") ? ":" : text.starts_with('/') ? "://" : ":///";
  auto address = parse_url(driver + start + with_strict_query(text));
  if (address.hosts.empty())
    address.hosts.push_back({"localhost"});
  jdbc_options options{address};
  address.user = options.take("user").value_or(address.user.empty() ? user : address.user);
  address.password =
      options.take("password").value_or(address.password.empty() ? password : address.password);
  (is_postgres ? translate_postgres : translate_mysql)(options, address);
  options.refuse_leftover_security();
  return format_url(address);
}

} // namespace

std::optional<derived_default> spring_data_source(const setting_reader& read) {
  const auto jdbc = read("spring.datasource.url");
  if (!jdbc)
    return std::nullopt;
  const auto user = read("spring.datasource.username").value_or("");
  const auto password = read("spring.datasource.password").value_or("");
  try {
    return derived_default{translate(trim(*jdbc), user, password), "spring.datasource.*"};
  } catch (const usage_error& failure) {
    refuse("spring.datasource.url: {}", failure.what());
  }
}

} // namespace mailroom::detail
