#pragma once

// What the console's JSON is written with.

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>
#include <mailroom/health.hpp>
#include <mailroom/http_server.hpp>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <boost/nowide/utf/convert.hpp>

#include <array>
#include <cmath>
#include <optional>

namespace mailroom::detail {

/// With U+FFFD in place of what is not UTF-8.
inline std::string readable(std::string_view bytes) {
  return boost::nowide::utf::convert_string<char>(bytes.data(), bytes.data() + bytes.size());
}

inline boost::json::value figure(std::int64_t count) {
  return count;
}

inline boost::json::value figure(duration time) {
  return time.count();
}

inline boost::json::value figure(timestamp time) {
  return figure(time.time_since_epoch());
}

inline boost::json::value figure(double number) {
  return std::round(number * 10'000) / 10'000;
}

template <class T>
boost::json::value figure(const std::optional<T>& known) {
  return known ? figure(*known) : boost::json::value();
}

inline boost::json::value text_or_null(std::string_view text) {
  return text.empty() ? boost::json::value() : boost::json::value(readable(text));
}

inline const char* name_of(condition state) {
  constexpr std::array names{"up", "restarting", "down", "needs_repair", "failed"};
  return names.at(static_cast<std::size_t>(state));
}

inline http_response json_response(const boost::json::object& body, int status = 200) {
  return {status, boost::json::serialize(body) + '\n'};
}

} // namespace mailroom::detail
