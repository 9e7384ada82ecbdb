#include "sources.hpp"
#include "text.hpp"

namespace mailroom::detail {
namespace {

settings::assignment read_assignment(std::string_view text) {
  const auto name = trim(take_until(text, "="));
  if (name.empty() || !skip(text, "="))
    refuse("--set needs a name and a value; write --set NAME=VALUE");
  return {std::string{name}, std::string{text}};
}

} // namespace

settings::sources read_arguments(int argc, const char* const* argv) {
  settings::sources found;
  for (int at = 1; at < argc && std::string_view{argv[at]} != "--"; ++at) {
    std::string_view value = argv[at];
    if (!skip(value, "--"))
      continue;
    const auto name = take_until(value, "=");
    bool has_value = skip(value, "=");
    const bool is_option = name == "url" || name == "config" || name == "set";
    if (is_option && !has_value && at + 1 < argc) {
      value = argv[++at];
      has_value = !value.starts_with("--");
    }
    if (!has_value && (is_option || has_our_prefix(name)))
      refuse("--{0} needs a value; write --{0}=VALUE", name);
    if (name == "url")
      found.flags.emplace_back("mailroom.messaging.url", value);
    else if (name == "config")
      found.file = value;
    else if (name == "set")
      found.flags.push_back(read_assignment(value));
    else if (has_value)
      found.flags.emplace_back(name, value);
  }
  return found;
}

} // namespace mailroom::detail
