#include "rfc3339.hpp"

#include <algorithm>
#include <cctype>
#include <ctime>

namespace mailroom::cli {

std::optional<timestamp> parse_rfc3339(std::string text) {
  using namespace std::chrono;
  // The RFC allows lower case, and a space for the T.
  std::ranges::transform(text, text.begin(), [](unsigned char letter) {
    return static_cast<char>(std::toupper(letter));
  });
  constexpr std::size_t separator = std::string_view{"YYYY-MM-DD"}.size();
  if (text.find_first_of("T ") != separator)
    return std::nullopt;
  text[separator] = 'T';

  std::tm parts{};
  const char* next = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (next == nullptr)
    return std::nullopt;
  milliseconds fraction{0};
  if (*next == '.')
    for (int weight = 100; std::isdigit(static_cast<unsigned char>(*++next)) != 0; weight /= 10)
      fraction += milliseconds{(*next - '0') * weight};
  next = ::strptime(next, "%z", &parts);

  const auto date = year{parts.tm_year + 1900} / (parts.tm_mon + 1) / parts.tm_mday;
  if (next == nullptr || *next != '\0' || !date.ok())
    return std::nullopt;
  return sys_days{date} + hours{parts.tm_hour} + minutes{parts.tm_min} +
         seconds{parts.tm_sec - parts.tm_gmtoff} + fraction;
}

} // namespace mailroom::cli
