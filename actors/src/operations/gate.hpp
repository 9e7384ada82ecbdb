#pragma once

#include <mailroom/http_server.hpp>

#include <map>

namespace mailroom::detail {

using form_fields = std::map<std::string, std::string, std::less<>>;

/// Of a query, or of a form's body. Throws usage_error.
form_fields fields_of(std::string_view encoded);

/// With the headers that keep a browser from caching, framing or misreading it.
http_response hardened(http_response response);

/// Decides who may use the console. Any thread may use it.
class gate {
public:
  gate(const settings& from, bool has_tls);

  const std::string& token() const { return token_; }
  /// It has the token, or the cookie of a sign-in.
  bool knows(const http_request& request) const;

  // Each gives a refusal, or nothing.
  std::optional<http_response> screen_read(const http_request& request) const;
  std::optional<http_response> screen_action(const http_request& request) const;
  std::optional<http_response> screen_scrape(const http_request& request) const;

  /// Sets the cookie and redirects to the page, or else shows the form.
  http_response sign_in(const http_request& request, std::string_view given) const;

private:
  bool has_cookie(const http_request& request) const;
  std::string seal(std::string_view name, std::int64_t expiry) const;

  const std::string token_;
  const std::string metrics_token_;
  const bool has_public_metrics_;
  const bool has_tls_;
};

} // namespace mailroom::detail
