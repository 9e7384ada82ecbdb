#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace mailroom::cli {

/// What came of giving a message to a command.
struct answer {
  enum class kind {
    done,
    retry,
    reject,
    returned, // Through no fault of the message, so it costs no attempt.
    untaken,  // The process ended before it read the message.
  };

  kind is = kind::done;
  std::string error{};
  std::optional<std::string> reply{};
};

/// A line of a stream worker's output that holds an answer.
struct answer_line {
  std::size_t starts_at; // What comes before was printed with no line end.
  std::string id;
  cli::answer answer;
};

/// Empty for a line that is no answer.
std::optional<answer_line> read_answer(std::string_view line, std::size_t max_depth);

/// Whether a line that read_answer passed over was meant as the answer to this message.
bool is_broken_answer(std::string_view line, std::string_view id, std::size_t max_depth);

} // namespace mailroom::cli
