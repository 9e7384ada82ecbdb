#include "operations/letter_jobs.hpp"

#include "operations/figures.hpp"

#include <mailroom/dead_letters.hpp>
#include <mailroom/detail/stable_hash.hpp>

#include <boost/beast/core/detail/base64.hpp>
#include <fmt/format.h>

#include <unordered_map>

namespace mailroom::detail {
namespace {

namespace json = boost::json;

std::string_view error_of(const message& letter) {
  return letter.header(error_header).value_or("");
}

std::string_view group_of(const message& letter) {
  return letter.header(group_header).value_or("");
}

letter_name name_of_letter(const message& letter) {
  auto hash = stable_hash(letter.payload()) * 31 + stable_hash(letter.key());
  // A sum, since a broker may give the headers in any order.
  letter.for_each_header([&](std::string_view name, std::string_view value) {
    hash += stable_hash(name) * stable_hash(value);
  });
  return {std::string{letter.id()}, std::string{group_of(letter)}, fmt::format("{:016x}", hash)};
}

char in_lower_case(char byte) {
  return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
}

/// Cut between two characters, if it is text.
std::string_view start_of(std::string_view bytes, std::size_t most) {
  for (int step = 0; step < 3 && most < bytes.size() && (bytes[most] & 0xc0) == 0x80; ++step)
    --most;
  return bytes.substr(0, most);
}

/// A hash of the group and the error, in which all words that have a digit are the same.
class error_kinds {
public:
  const std::string& of(const message& letter) {
    shape_.assign(group_of(letter)).push_back('\n');
    auto word_starts = shape_.size();
    bool has_digit = false;
    for (const char byte : error_of(letter)) {
      const bool is_digit = byte >= '0' && byte <= '9';
      const char lower = in_lower_case(byte);
      if (!is_digit && (lower < 'a' || lower > 'z') && byte != '-' && byte != '_') {
        shape_ += byte;
        word_starts = shape_.size();
        has_digit = false;
      } else if (is_digit && !std::exchange(has_digit, true)) {
        shape_.resize(word_starts);
        shape_ += '0';
      } else if (!has_digit) {
        shape_ += byte;
      }
    }
    if (shape_ != last_shape_) {
      last_shape_ = shape_;
      kind_ = fmt::format("{:016x}", stable_hash(shape_));
    }
    return kind_;
  }

private:
  std::string shape_;
  std::string last_shape_;
  std::string kind_;
};

class letter_matcher : public letter_job {
public:
  explicit letter_matcher(letter_query query)
      : query_{std::move(query)}, is_by_name_{!query_.named.empty()} {
    std::ranges::transform(query_.search, query_.search.begin(), in_lower_case);
  }

  bool visit(std::int64_t, const message& letter) override {
    if ((!query_.kind.empty() && kinds_.of(letter) != query_.kind) ||
        (!query_.search.empty() && !mentions(letter)))
      return false;
    if (!is_by_name_)
      return true;
    name_.id = letter.id();
    name_.group = group_of(letter);
    auto found = query_.named.lower_bound(name_);
    if (found != query_.named.end() && found->first != name_)
      found = found->first.id == name_.id ? query_.named.find(name_of_letter(letter))
                                          : query_.named.end();
    if (found == query_.named.end())
      return false;
    if (--found->second == 0)
      query_.named.erase(found);
    return true;
  }

  bool has_all() const override { return is_by_name_ && query_.named.empty(); }

private:
  bool holds(std::string_view text) {
    lowered_.resize(text.size());
    std::ranges::transform(text, lowered_.begin(), [](char byte) { return in_lower_case(byte); });
    const auto& wanted = query_.search;
    return ::memmem(lowered_.data(), lowered_.size(), wanted.data(), wanted.size()) != nullptr;
  }

  bool mentions(const message& letter) {
    bool found = holds(letter.id()) || holds(letter.key()) || holds(letter.payload());
    letter.for_each_header([&](std::string_view name, std::string_view value) {
      // Every dead letter has our own names, and the same origin.
      found = found || (name != origin_header && holds(value)) ||
              (!name.starts_with("mailroom-") && holds(name));
    });
    return found;
  }

  letter_query query_;
  bool is_by_name_;
  error_kinds kinds_;
  std::string lowered_;
  letter_name name_;
};

class survey_job : public letter_reading {
public:
  bool visit(std::int64_t, const message& letter) override {
    ++scanned_;
    if (kinds_.size() == 2 * most_kept)
      forget_the_rare();
    auto& known = kinds_[namer_.of(letter)];
    if (known.count++ == 0) {
      known.error = start_of(error_of(letter), 1024);
      known.group = start_of(group_of(letter), 1024);
    }
    return false;
  }

  http_response answer(bool is_complete) const override {
    json::array listed;
    auto others = scanned_;
    for (const auto* next : commonest(most_shown)) {
      others -= next->second.count;
      listed.push_back(json::object{{"kind", next->first},
                                    {"error", readable(next->second.error)},
                                    {"group", readable(next->second.group)},
                                    {"count", next->second.count}});
    }
    return json_response({{"complete", is_complete},
                          {"scanned", scanned_},
                          {"others", others},
                          {"errors", std::move(listed)}});
  }

private:
  struct tally {
    std::int64_t count = 0;
    std::string error;
    std::string group;
  };
  using tallies = std::unordered_map<std::string, tally>;

  static constexpr std::size_t most_shown = 100;
  static constexpr std::size_t most_kept = 1000;

  std::vector<const tallies::value_type*> commonest(std::size_t most) const {
    std::vector<const tallies::value_type*> all;
    all.reserve(kinds_.size());
    for (const auto& next : kinds_)
      all.push_back(&next);
    std::ranges::sort(all, [](const auto* left, const auto* right) {
      return std::tie(right->second.count, left->first) <
             std::tie(left->second.count, right->first);
    });
    all.resize(std::min(most, all.size()));
    return all;
  }

  void forget_the_rare() {
    tallies kept;
    for (const auto* next : commonest(most_kept))
      kept.insert(*next);
    kinds_ = std::move(kept);
  }

  error_kinds namer_;
  tallies kinds_;
  std::int64_t scanned_ = 0;
};

json::object letter_summary(const message& letter) {
  return {{"id", readable(letter.id())},         {"key", readable(letter.key())},
          {"group", readable(group_of(letter))}, {"digest", name_of_letter(letter).digest},
          {"error", readable(error_of(letter))}, {"size", letter.payload().size()}};
}

class listing_job : public letter_reading {
public:
  listing_job(letter_query query, std::size_t skip) : matcher_{std::move(query)}, skip_{skip} {}

  bool visit(std::int64_t position, const message& letter) override {
    constexpr std::size_t page_size = 50;
    ++scanned_;
    if (matcher_.visit(position, letter) && matched_++ >= skip_ && page_.size() < page_size) {
      auto shown = letter_summary(letter);
      shown["preview"] = readable(start_of(letter.payload(), 200));
      page_.push_back(std::move(shown));
      positions_.emplace(name_of_letter(letter), position);
    }
    return false;
  }

  std::optional<std::int64_t> position_of(const letter_name& name) const override {
    const auto found = positions_.lower_bound(name);
    if (found == positions_.end() || found->first.id != name.id ||
        found->first.group != name.group ||
        (!name.digest.empty() && found->first.digest != name.digest))
      return std::nullopt;
    return found->second;
  }

  http_response answer(bool is_complete) const override {
    return json_response({{"complete", is_complete},
                          {"scanned", scanned_},
                          {"matched", matched_},
                          {"letters", page_}});
  }

private:
  letter_matcher matcher_;
  std::size_t skip_;
  std::size_t scanned_ = 0;
  std::size_t matched_ = 0;
  json::array page_;
  std::map<letter_name, std::int64_t> positions_;
};

class lookup_job : public letter_reading {
public:
  explicit lookup_job(letter_name name) : matcher_{letter_query{.named = {{std::move(name), 1}}}} {}

  bool visit(std::int64_t position, const message& letter) override {
    if (!matcher_.visit(position, letter))
      return false;
    found_ = letter_summary(letter);
    json::object headers;
    for (const auto& [name, value] : letter.headers())
      headers[readable(name)] = readable(value);
    found_["headers"] = std::move(headers);
    const auto shown = start_of(letter.payload(), 256 << 10);
    found_["truncated"] = shown.size() < letter.payload().size();
    if (readable(shown) == shown) {
      found_["payload"] = shown;
    } else {
      namespace base64 = boost::beast::detail::base64;
      std::string text(base64::encoded_size(shown.size()), '\0');
      base64::encode(text.data(), shown.data(), shown.size());
      found_["payload_base64"] = text;
    }
    return false;
  }

  bool has_all() const override { return matcher_.has_all(); }

  http_response answer(bool is_complete) const override {
    return has_all()     ? json_response(found_)
           : is_complete ? http_error(404, "there is no such dead letter any more")
                         : json_response({{"complete", false}}, 202);
  }

private:
  letter_matcher matcher_;
  json::object found_;
};

} // namespace

std::unique_ptr<letter_reading> error_survey() {
  return std::make_unique<survey_job>();
}

std::unique_ptr<letter_reading> letter_listing(letter_query query, std::size_t skip) {
  return std::make_unique<listing_job>(std::move(query), skip);
}

std::unique_ptr<letter_reading> letter_lookup(letter_name name) {
  return std::make_unique<lookup_job>(std::move(name));
}

std::unique_ptr<letter_job> letter_selection(letter_query query) {
  return std::make_unique<letter_matcher>(std::move(query));
}

} // namespace mailroom::detail
