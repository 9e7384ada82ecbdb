#pragma once

#include "io/input.hpp"

#include <mailroom/app.hpp>

#include <string>

namespace mailroom::cli {

/// Sends every line, keyed by its JSON member `key_field` unless that is empty. What it throws
/// says which lines were sent.
void send_lines(app& sender, const std::string& destination, line_reader& input,
                const send_options& options, const std::string& key_field);

} // namespace mailroom::cli
