#pragma once

#include "client/link.hpp"

#include <charconv>
#include <forward_list>

namespace mailroom::redis {

struct script {
  explicit script(std::string text);

  std::string source;
  std::string digest;
};

/// Commands on the keys of one slot, which run in order. The words are views: what they refer to
/// must outlive the request, unless `keep` gave them.
///
/// A request that is turned away (redirected, or for a script that the server lacks) is sent again
/// from that command on, and a transaction whole. So it should be one command, a transaction that
/// does nothing without its script, or commands on one key.
class request {
public:
  /// `key` is any of the keys that the commands touch.
  explicit request(std::string key) : key_{std::move(key)} {}

  /// Begins a command.
  request& command(words start);
  /// Begins a call of the request's one script. The number of keys comes next.
  request& call(const script& called);

  request& add(std::string_view word);
  request& add(words more);
  request& add_number(std::int64_t number) { return add(keep(std::to_string(number))); }
  std::string_view keep(std::string text) { return kept_.emplace_front(std::move(text)); }

  const std::string& key() const { return key_; }
  const script* called() const { return script_; }
  std::size_t size() const { return starts_.size(); }
  std::span<const std::string_view> operator[](std::size_t index) const;

  bool is_transaction = false;
  /// Confirmed only once the append-only file and a replica have it, where the server has those.
  bool is_durable = false;

private:
  std::string key_;
  std::vector<std::string_view> words_;
  std::vector<std::size_t> starts_;
  std::forward_list<std::string> kept_;
  const script* script_ = nullptr;
};

/// The number that a text starts with, or zero.
template <class Number = std::int64_t>
Number to_number(std::string_view text) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

} // namespace mailroom::redis
