#include "document.hpp"
#include "text.hpp"

#include <boost/locale/encoding_utf.hpp>

#include <charconv>

namespace mailroom::detail {
namespace {

constexpr std::string_view blanks = " \t\f";

bool ends_in_escape(std::string_view text) {
  const auto backslashes = text.size() - (text.find_last_not_of('\\') + 1);
  return backslashes % 2 == 1;
}

// Java keeps blanks at the end of a line, but nobody can see them; `\ ` keeps one.
std::string_view without_padding(std::string_view line) {
  take_while(line, blanks);
  const auto end = line.find_last_not_of(blanks) + 1;
  return line.substr(0, ends_in_escape(line.substr(0, end)) ? end + 1 : end);
}

// Takes a whole run of escapes, since one character may need two.
std::string take_unicode(std::string_view& text, const std::string& origin) {
  std::u16string units;
  while (skip(text, "\\u")) {
    const auto hex = text.substr(0, 4);
    std::uint16_t unit = 0;
    if (std::from_chars(hex.data(), hex.data() + hex.size(), unit, 16).ptr - hex.data() != 4)
      refuse(R"({}: \u needs four hex digits; write a plain backslash as \\)", origin);
    units += static_cast<char16_t>(unit);
    text.remove_prefix(hex.size());
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

// Removes and unescapes what comes before the first unescaped character among `stops`.
std::string take_unescaped(std::string_view& text, std::string_view stops,
                           const std::string& origin) {
  constexpr std::string_view letters = "tnrf";
  constexpr std::string_view meanings = "\t\n\r\f";
  std::string result;
  while (!text.empty() && stops.find(text.front()) == npos) {
    if (text.starts_with("\\u")) {
      result += take_unicode(text, origin);
      continue;
    }
    const auto letter = text.size() > 1 && skip(text, "\\") ? letters.find(text.front()) : npos;
    result += letter == npos ? text.front() : meanings[letter];
    text.remove_prefix(1);
  }
  return result;
}

property read_property(std::string_view line, const std::string& origin) {
  auto name = take_unescaped(line, "=: \t\f", origin);
  take_while(line, blanks);
  if (skip(line, "=") || skip(line, ":"))
    take_while(line, blanks);
  if (line.empty() && (name == "mailroom" || name == "spring" || name == "cn1"))
    refuse("{}: this looks like YAML; end the file's name in .yaml, or write NAME=VALUE lines",
           origin);
  return {std::move(name), take_unescaped(line, "", origin), origin, true};
}

} // namespace

std::vector<document> parse_properties(std::string_view text, const std::string& file) {
  std::vector<document> documents(1);
  std::size_t number = 0;
  const auto next_line = [&] {
    ++number;
    const auto line = take_until(text, "\n");
    skip(text, "\n");
    return without_padding(line);
  };
  while (!text.empty()) {
    const bool indented = blanks.find(text.front()) != npos;
    auto line = next_line();
    if (!indented && (line == "#---" || line == "!---") && !documents.back().empty())
      documents.emplace_back();
    if (line.empty() || line.starts_with('#') || line.starts_with('!'))
      continue;
    const auto origin = fmt::format("{}:{}", file, number);
    std::string joined;
    for (; ends_in_escape(line); line = next_line())
      joined += line.substr(0, line.size() - 1);
    documents.back().push_back(read_property(joined.append(line), origin));
  }
  return documents;
}

} // namespace mailroom::detail
