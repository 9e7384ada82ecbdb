#include "line_sender.hpp"

#include "io/json_fields.hpp"
#include "io/progress.hpp"

#include <mailroom/error.hpp>

#include <fmt/core.h>

#include <ranges>

namespace mailroom::cli {
namespace {

// Below the size at which send_batch starts a second part, so that a batch is sent whole or not
// at all, and an error can say which lines went.
constexpr std::size_t batch_bytes = 1 << 20;
constexpr std::size_t bytes_around_a_line = 64;

std::string sent_before(std::size_t number, std::size_t count) {
  if (count == 0)
    return "nothing was sent";
  return number == 2 ? "only line 1 was sent"
                     : fmt::format("only lines 1-{} were sent", number - 1);
}

bool is_blank(const line& each) {
  return each.text.find_first_not_of(" \t") == std::string_view::npos;
}

class line_sender {
public:
  line_sender(app& sender, const std::string& destination, const send_options& options,
              const std::string& key_field)
      : sender_{sender}, destination_{destination}, key_field_{key_field}, item_{{}, options} {
    overhead_ += options.key.size();
    for (const auto& [name, value] : options.headers)
      overhead_ += name.size() + value.size();
  }

  void send_all(line_reader& input) {
    for (auto lines = read(input); !lines.empty(); lines = read(input)) {
      // Spaces may be a payload, but they are no JSON value.
      if (!key_field_.empty())
        std::erase_if(lines, is_blank);
      for (std::span<const line> rest{lines}; !rest.empty();) {
        const auto batch = rest.first(batch_size(rest));
        send(batch);
        rest = rest.subspan(batch.size());
      }
    }
  }

private:
  std::vector<line> read(line_reader& input) const {
    try {
      return input.next(batch_bytes / overhead_ + 1);
    } catch (const usage_error& cause) {
      throw usage_error{stopped_at(input.position(), cause)};
    } catch (const error& cause) {
      throw error{stopped_at(input.position(), cause)};
    }
  }

  std::size_t batch_size(std::span<const line> lines) const {
    std::size_t bytes = 0;
    for (std::size_t count = 0; count < lines.size(); ++count) {
      // A key may be nearly as long as its line.
      bytes += overhead_ + lines[count].text.size() * (key_field_.empty() ? 1 : 2);
      if (count > 0 && bytes > batch_bytes)
        return count;
    }
    return lines.size();
  }

  std::string key_of(std::string_view json) const {
    const std::string_view path = key_field_;
    auto read = find_fields(json, {&path, 1}, max_depth_);
    if (read.too_deep)
      throw usage_error{fmt::format(
          "the line nests deeper than {}; raise mailroom.limits.json-depth", max_depth_)};
    if (!read.problem.empty())
      throw usage_error{fmt::format(
          "--key-field needs a JSON object on each line, and this is not JSON ({})", read.problem)};
    if (!read.found[0].can_be_key())
      throw usage_error{
          fmt::format("the line has no string or number '{}' for --key-field to take", path)};
    return std::move(read.found[0].text);
  }

  /// One object serves every line, so the headers are not copied for each.
  const outgoing<std::string_view>& item_for(const line& next) {
    item_.value = next.text;
    if (!key_field_.empty())
      item_.options.key = key_of(next.text);
    return item_;
  }

  void send(std::span<const line> batch) {
    // send_batch checks each message as it takes it, so this ends at a line that it refuses.
    std::size_t taken = 0;
    const auto within = [&](std::size_t index) {
      taken = index;
      return index < batch.size();
    };
    const auto item = [&](std::size_t index) -> decltype(auto) { return item_for(batch[index]); };
    try {
      sender_.send_batch(destination_, std::views::iota(std::size_t{0}) |
                                           std::views::take_while(within) |
                                           std::views::transform(item));
    } catch (const usage_error& cause) {
      if (taken == batch.size())
        throw usage_error{unconfirmed(batch, cause)};
      if (taken > 0)
        send(batch.first(taken));
      throw usage_error{stopped_at(batch[taken].number, cause)};
    } catch (const error& cause) {
      throw error{unconfirmed(batch, cause)};
    }
    sent_ += batch.size();
    progress_.show(sent_);
  }

  std::string stopped_at(std::size_t number, const error& cause) const {
    return fmt::format("line {}: {}; {}", number, cause.what(), sent_before(number, sent_));
  }

  std::string unconfirmed(std::span<const line> batch, const error& cause) const {
    return fmt::format("{}; {} for certain, and none after line {}", cause.what(),
                       sent_before(batch.front().number, sent_), batch.back().number);
  }

  app& sender_;
  const std::string& destination_;
  const std::string& key_field_;
  outgoing<std::string_view> item_;
  std::size_t max_depth_ =
      static_cast<std::size_t>(sender_.settings().integer("mailroom.limits.json-depth"));
  std::size_t overhead_ = bytes_around_a_line;
  std::size_t sent_ = 0;
  progress progress_{"sent"};
};

} // namespace

void send_lines(app& sender, const std::string& destination, line_reader& input,
                const send_options& options, const std::string& key_field) {
  line_sender{sender, destination, options, key_field}.send_all(input);
}

} // namespace mailroom::cli
