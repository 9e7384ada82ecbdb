#include "work/answer.hpp"

#include "io/json.hpp"
#include "io/json_fields.hpp"
#include "io/text.hpp"

#include <fmt/core.h>

#include <array>

namespace mailroom::cli {
namespace {

constexpr std::string_view outcome_name = R"("outcome")";
constexpr auto npos = std::string_view::npos;

struct member {
  enum { id, outcome, error, reply, reply_base64 };
};
constexpr std::array<std::string_view, 5> member_names{"id", "outcome", "error", "reply",
                                                       "reply_base64"};

answer answer_of(std::vector<json_field>& found) {
  using enum answer::kind;
  const auto& said = found[member::outcome].text;
  if (said == "retry" || said == "reject")
    return {said == "retry" ? retry : reject, found[member::error].has_value()
                                                  ? found[member::error].text
                                                  : "the worker answered " + said};
  if (said != "done")
    return {retry, fmt::format("the worker answered with the outcome '{}'; use done, retry or "
                               "reject",
                               printable(said, 40))};
  if (found[member::reply].has_value())
    return {.reply = std::move(found[member::reply].text)};
  if (!found[member::reply_base64].has_value())
    return {};
  if (auto bytes = from_base64(found[member::reply_base64].text))
    return {.reply = std::move(bytes)};
  return {retry, "the worker's reply_base64 is not base64"};
}

} // namespace

std::optional<answer_line> read_answer(std::string_view line, std::size_t max_depth) {
  // Bounds the work that a line full of braces can cause.
  int tries = 64;
  const auto last = line.rfind(outcome_name);
  for (auto start = line.find('{'); last != npos && start < last && tries-- > 0;
       start = line.find('{', start + 1)) {
    auto read = find_fields(line.substr(start), member_names, max_depth + 1);
    if (read.found[member::id].can_be_key() &&
        read.found[member::outcome].is != json_field::kind::absent)
      return answer_line{start, std::move(read.found[member::id].text), answer_of(read.found)};
  }
  return std::nullopt;
}

bool is_broken_answer(std::string_view line, std::string_view id, std::size_t max_depth) {
  return line.starts_with('{') && line.find(outcome_name) != npos &&
         line.find(json_string(id)) != npos && !find_fields(line, {}, max_depth).problem.empty();
}

} // namespace mailroom::cli
