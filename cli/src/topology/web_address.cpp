#include "topology/web_address.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>

#include <algorithm>
#include <charconv>

namespace mailroom::cli {
namespace {

namespace urls = boost::urls;

/// Servers differ on which of these climb out of a path, and some decode twice.
bool may_climb(std::string_view segment) {
  return segment.starts_with("..") || segment.find_first_of("/\\%") != std::string_view::npos;
}

bool fits_in_host(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '-' || letter == '.' || letter == '_';
}

} // namespace

std::optional<web_address> web_address::parse(std::string_view text) {
  const auto parsed = urls::parse_uri(text);
  if (!parsed || parsed->has_userinfo() || parsed->encoded_host().empty())
    return std::nullopt;
  web_address result{.text = std::string{text},
                     .scheme = boost::to_lower_copy(std::string{parsed->scheme()}),
                     .host = boost::to_lower_copy(std::string{parsed->encoded_host()}),
                     .port = parsed->port()};
  if (result.scheme != "http" && result.scheme != "https")
    return std::nullopt;
  if (result.port.empty())
    result.port = result.scheme == "http" ? "80" : "443";
  const std::string_view port = result.port;
  if (std::uint16_t number = 0; std::from_chars(port.begin(), port.end(), number).ec != std::errc{})
    return std::nullopt;
  for (auto segment : parsed->segments())
    result.segments.push_back(std::move(segment));
  if (!result.segments.empty() && result.segments.back().empty())
    result.segments.pop_back();
  return result;
}

std::optional<web_address> web_address::follow(std::string_view location) const {
  const auto reference = urls::parse_uri_reference(location);
  urls::url target;
  if (!reference || !urls::resolve(urls::url_view{text}, *reference, target))
    return std::nullopt;
  return parse(target.buffer());
}

bool web_address::allows(const web_address& other) const {
  const bool host_fits = host.starts_with("*.") ? other.host.ends_with(host.substr(1)) &&
                                                      std::ranges::all_of(other.host, fits_in_host)
                                                : host == other.host;
  if (scheme != other.scheme || port != other.port || !host_fits)
    return false;
  const auto [own_rest, rest] = std::ranges::mismatch(segments, other.segments);
  return own_rest == segments.end() &&
         (segments.empty() || std::none_of(rest, other.segments.end(), may_climb));
}

std::string web_address::origin() const {
  return scheme + "://" + host + ":" + port;
}

} // namespace mailroom::cli
