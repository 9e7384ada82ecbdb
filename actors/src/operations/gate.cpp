#include "operations/gate.hpp"

#include "operations/assets.hpp"
#include "operations/tokens.hpp"
#include "state/names.hpp"

#include <mailroom/clock.hpp>
#include <mailroom/error.hpp>
#include <mailroom/log.hpp>
#include <mailroom/settings.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/url/parse.hpp>
#include <fmt/format.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <array>
#include <charconv>

namespace mailroom::detail {
namespace {

constexpr std::chrono::seconds sign_in_lasts = std::chrono::days{7};
constexpr auto policy_header = "Content-Security-Policy";

/// A file that nobody asked for must not keep the app from running.
std::string console_token(const settings& from) {
  try {
    return http_token(from, "mailroom.http.token");
  } catch (const error& cause) {
    if (from.describe("mailroom.http.token-file").origin != "default")
      throw;
    log::warn(fmt::format("the console has a token that is written nowhere: {}", cause.what()));
    return random_token(32);
  }
}

std::int64_t seconds_now() {
  return std::chrono::floor<std::chrono::seconds>(wall_now()).time_since_epoch().count();
}

/// A browser sends a host's cookies to all its ports, so each port needs a name of its own.
std::string cookie_name(const http_request& request) {
  const auto host = request.header("host");
  const auto port = host.substr(host.find_last_not_of("0123456789") + 1);
  return host.ends_with(fmt::format(":{}", port)) ? fmt::format("mailroom-{}", port) : "mailroom";
}

/// Another port of this host is another origin, although SameSite lets its cookie through.
bool is_from_elsewhere(const http_request& request) {
  if (const auto site = request.header("sec-fetch-site"); !site.empty())
    return site != "same-origin" && site != "none";
  const auto origin = request.header("origin");
  const auto is_at = [&](std::string_view name) {
    return origin.ends_with(fmt::format("://{}", request.header(name)));
  };
  return !origin.empty() && !is_at("host") && !is_at("x-forwarded-host");
}

http_response unauthorized(http_response response) {
  response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return hardened(std::move(response));
}

} // namespace

form_fields fields_of(std::string_view encoded) {
  const auto target = fmt::format("/?{}", encoded);
  const auto parsed = boost::urls::parse_origin_form(target);
  if (!parsed)
    throw usage_error{"the parameters are not percent-encoded"};
  form_fields fields;
  for (const auto& next : parsed->params())
    fields.emplace(next.key, next.value);
  return fields;
}

http_response hardened(http_response response) {
  auto& headers = response.headers;
  if (std::ranges::count(headers, policy_header, &http_headers::value_type::first) == 0)
    headers.emplace_back(policy_header,
                         "default-src 'none'; script-src 'self'; style-src 'self'; "
                         "img-src 'self' data:; connect-src 'self'; form-action 'self'; "
                         "base-uri 'none'; frame-ancestors 'none'");
  headers.insert(headers.end(), {{"X-Frame-Options", "DENY"},
                                 {"X-Content-Type-Options", "nosniff"},
                                 {"Cache-Control", "no-store"},
                                 {"Referrer-Policy", "no-referrer"},
                                 {"Cross-Origin-Resource-Policy", "same-origin"}});
  return response;
}

gate::gate(const settings& from, bool has_tls)
    : token_{console_token(from)},
      metrics_token_{boost::trim_copy(from.text("mailroom.http.metrics.token"))},
      has_public_metrics_{from.flag("mailroom.http.metrics.public")}, has_tls_{has_tls} {}

/// Signed with the token, so any replica that has it can check the cookie, and none stores it.
std::string gate::seal(std::string_view name, std::int64_t expiry) const {
  const auto text = fmt::format("{} {}", name, expiry);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  if (::HMAC(::EVP_sha256(), token_.data(), static_cast<int>(token_.size()),
             reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
             nullptr) == nullptr)
    return {};
  return fmt::format("{}.{:02x}", expiry, fmt::join(digest, ""));
}

bool gate::has_cookie(const http_request& request) const {
  const auto name = cookie_name(request);
  const auto cookies = fmt::format("; {}", request.header("cookie"));
  const auto at = cookies.find(fmt::format("; {}=", name));
  if (at == std::string::npos)
    return false;
  auto value = std::string_view{cookies}.substr(at + name.size() + 3);
  value = value.substr(0, value.find(';'));
  std::int64_t expiry = 0;
  std::from_chars(value.data(), value.data() + value.size(), expiry);
  return expiry > seconds_now() && is_secret(value, seal(name, expiry));
}

bool gate::knows(const http_request& request) const {
  return bears(request.header("authorization"), token_) || has_cookie(request);
}

std::optional<http_response> gate::screen_read(const http_request& request) const {
  if (!knows(request))
    return unauthorized(
        http_error(401, "sign in, or send mailroom.http.token as 'Authorization: Bearer TOKEN'"));
  if (is_from_elsewhere(request))
    return hardened(http_error(403, "another site may not use the console"));
  return std::nullopt;
}

std::optional<http_response> gate::screen_action(const http_request& request) const {
  if (auto refusal = screen_read(request))
    return refusal;
  // No other origin can send these without asking first, and none is ever given leave.
  if (bears(request.header("authorization"), token_) ||
      (request.header("x-mailroom") == "1" &&
       boost::istarts_with(request.header("content-type"), "application/json")))
    return std::nullopt;
  return hardened(http_error(403, "send 'X-Mailroom: 1' and 'Content-Type: application/json'"));
}

std::optional<http_response> gate::screen_scrape(const http_request& request) const {
  if (has_public_metrics_ || bears(request.header("authorization"), metrics_token_))
    return std::nullopt;
  return screen_read(request);
}

http_response gate::sign_in(const http_request& request, std::string_view given) const {
  if (!is_secret(boost::trim_copy(std::string{given}), token_))
    return unauthorized({401,
                         std::string{sign_in_page()},
                         "text/html; charset=utf-8",
                         {{policy_header, "default-src 'none'; style-src 'unsafe-inline'; "
                                          "img-src data:; form-action 'self'; base-uri 'none'; "
                                          "frame-ancestors 'none'"}}});
  const auto name = cookie_name(request);
  const bool is_secure = has_tls_ || request.header("x-forwarded-proto") == "https";
  const auto cookie = fmt::format("{}={}; Max-Age={}; HttpOnly; SameSite=Strict{}", name,
                                  seal(name, seconds_now() + sign_in_lasts.count()),
                                  sign_in_lasts.count(), is_secure ? "; Secure" : "");
  return hardened({303, "", "text/plain", {{"Location", "./"}, {"Set-Cookie", cookie}}});
}

} // namespace mailroom::detail
