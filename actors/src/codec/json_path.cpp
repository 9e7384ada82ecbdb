#include "mailroom/detail/json_path.hpp"

#include <fmt/format.h>

namespace mailroom::detail {

namespace {

// A map's keys come from the payload, and errors go to logs and dead letters.
constexpr std::size_t longest_key_shown = 40;

} // namespace

std::string json_path::subject() const {
  return parent_ == nullptr ? "the JSON payload" : "JSON field " + spelling();
}

std::string json_path::spelling() const {
  if (parent_ == nullptr)
    return {};
  const auto before = parent_->spelling();
  if (kind_ == step::element)
    return fmt::format("{}[{}]", before, index_);
  if (kind_ == step::entry)
    return fmt::format("{}[{:?}{}]", before, name_.substr(0, longest_key_shown),
                       name_.size() > longest_key_shown ? "..." : "");
  return fmt::format("{}{}{}", before, before.empty() ? "" : ".", name_);
}

} // namespace mailroom::detail
