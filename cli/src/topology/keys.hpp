#pragma once

#include "topology/model.hpp"

#include <mailroom/yaml_file.hpp>

namespace mailroom::cli {

/// Says which of `known` was meant, or else lists them.
std::string suggestion(std::string_view typed, const std::vector<std::string>& known);

/// Whatever its letter case, and with `-`, `_` or nothing between words.
bool is_spelling_of(std::string_view typed, std::string_view key);

/// Removes and returns what comes before the first `.` or `[`, and removes that `.` too.
std::string_view take_step(std::string_view& path);

/// Gives a component the value at `path` below its name. Throws usage_error.
void set_key(blueprint& to, std::string_view path, const yaml_value& value,
             const settings& configured);

/// Works out the component's role, and checks that its keys make sense together.
void complete(blueprint& read);

} // namespace mailroom::cli
