#include <mailroom/url.hpp>

#include "secrets.hpp"
#include "text.hpp"
#include "url_text.hpp"

#include <boost/url/authority_view.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include <algorithm>
#include <limits>

// Boost.URL reads the parts but not the whole, which it would misread without an error when there
// is a list of hosts or a slash in the password. No error repeats a URL: in a malformed one, the
// password could be anywhere.
namespace mailroom {
namespace {

using namespace detail;
namespace urls = boost::urls;

std::string decode(std::string_view part) {
  const auto checked = urls::make_pct_string_view(part);
  if (!checked)
    refuse("the URL has a '%' that two hex digits do not follow; write a plain '%' as %25");
  auto decoded = checked->decode();
  if (decoded.find('\0') != npos)
    refuse("the URL holds %00, which no server accepts; remove it");
  return decoded;
}

std::string encode(std::string_view part) {
  return urls::encode(part, urls::unreserved_chars);
}

std::string take_scheme(std::string_view& text) {
  const auto scheme = take_until(text, ":");
  const auto allowed = [](char c) {
    return is_letter(c) || is_digit(c) || c == '+' || c == '-' || c == '.';
  };
  if (scheme.starts_with('"') || scheme.starts_with('\''))
    refuse("the URL starts with a quotation mark; remove the quotes");
  if (!skip(text, ":") || scheme.empty() || !is_letter(scheme.front()) ||
      !std::ranges::all_of(scheme, allowed))
    refuse("the URL has no scheme; write one like sqlite:FILE, memory: or SCHEME://HOST");
  return lower(scheme);
}

endpoint read_endpoint(std::string_view text) {
  const auto parsed = urls::parse_authority(text);
  if (!parsed || parsed->encoded_host().empty())
    refuse("the URL has a bad host or port; write HOST, HOST:PORT or [IPV6]:PORT, with commas "
           "between several");
  endpoint result{.host = parsed->host_address()};
  if (parsed->has_port()) {
    const auto port = to_count(parsed->port()).value_or(0);
    if (port < 1 || port > std::numeric_limits<std::uint16_t>::max())
      refuse("the URL has a bad port; write a number from 1 to 65535");
    result.port = static_cast<std::uint16_t>(port);
  }
  return result;
}

void read_authority(std::string_view text, url& into) {
  if (const auto at = text.rfind('@'); at != npos) {
    auto account = text.substr(0, at);
    into.user = decode(take_until(account, ":"));
    skip(account, ":");
    into.password = decode(account);
    text.remove_prefix(at + 1);
  }
  if (text.empty())
    return;
  do
    into.hosts.push_back(read_endpoint(trim(take_until(text, ","))));
  while (skip(text, ","));
}

// A '+' stays a '+', as in libpq: passwords and tokens in base64 have them.
void read_query(std::string_view text, url& into) {
  skip(text, "?");
  for (const auto& option : split(text, '&')) {
    std::string_view value = option;
    const auto name = decode(take_until(value, "="));
    skip(value, "=");
    if (!into.query.emplace(name, decode(value)).second)
      refuse("the URL gives the option {} twice; keep one", quote(name));
  }
}

void read_file_name(std::string_view text, url& into) {
  // A '?' may be part of a file's name, so only `?name=value` starts options.
  if (const auto mark = text.find('?'); text.find('=', mark) != npos) {
    read_query(text.substr(mark), into);
    text = text.substr(0, mark);
  }
  const bool has_slashes = skip(text, "//");
  if (text.empty())
    refuse("the URL names no file; write sqlite:FILE");
  if (has_slashes && !text.starts_with('/'))
    refuse("sqlite://NAME could name a host or a file; write sqlite:relative/file.db or "
           "sqlite:///absolute/file.db");
  into.path = has_slashes ? decode(text) : std::string{text};
}

void read_location(std::string_view text, url& into) {
  const bool has_hosts = skip(text, "//");
  const auto authority = has_hosts ? take_until(text, "/?#") : "";
  if (text.find_first_of("@#") != npos)
    refuse("the URL has a stray '@' or '#'; write SCHEME://USER:PASSWORD@HOST, and in a password "
           "or an option write / as %2F, ? as %3F, # as %23 and @ as %40");
  read_authority(authority, into);
  const auto path = take_until(text, "?");
  into.path = has_hosts ? decode(path) : std::string{path};
  read_query(text, into);
}

} // namespace

url parse_url(std::string_view text) {
  const auto whole = trim(text);
  if (std::ranges::any_of(whole, is_control))
    refuse("the URL holds a line break or another control character; remove it");
  auto rest = whole;
  url result{.scheme = take_scheme(rest)};
  if (result.scheme == "sqlite") {
    read_file_name(rest, result);
    // An '@' in a file's name ends no password.
    const auto file = result.query.empty() ? whole : whole.substr(0, whole.find('?'));
    result.redacted = std::string{file} + redact(whole.substr(file.size()));
  } else {
    read_location(rest, result);
    result.redacted = redact(whole);
  }
  return result;
}

std::string detail::format_url(const url& address) {
  auto text = address.scheme + "://" + encode(address.user);
  if (!address.password.empty())
    text += ":" + encode(address.password);
  if (!address.user.empty() || !address.password.empty())
    text += '@';
  std::vector<std::string> hosts;
  for (const auto& [host, port] : address.hosts) {
    hosts.push_back(host.find(':') == npos ? encode(host) : fmt::format("[{}]", host));
    if (port)
      hosts.back() += fmt::format(":{}", *port);
  }
  text += join(hosts, ",");
  if (std::string_view path = address.path; skip(path, "/"))
    text += "/" + encode(path);
  std::vector<std::string> options;
  options.reserve(address.query.size());
  for (const auto& [name, value] : address.query)
    options.push_back(encode(name) + "=" + encode(value));
  return options.empty() ? text : text + "?" + join(options, "&");
}

} // namespace mailroom
