#pragma once

#include "messaging/backlog_gate.hpp"

#include <mailroom/settings.hpp>

#include <unordered_map>

namespace mailroom::detail {

/// What the settings ask of sends to one destination.
struct outlet {
  bool compresses;
  std::shared_ptr<backlog_gate> gate; // Null if the backlog has no limit.
};

/// The outlet of each destination that an app sends to. Any thread may use it.
class outlets {
public:
  outlets(const settings& from, request_queue& admin);

  /// Null, and at no cost, for an app that has none of these settings.
  std::shared_ptr<const outlet> find(const std::string& destination) {
    return any_set_ ? find_or_make(destination) : nullptr;
  }

private:
  std::shared_ptr<const outlet> find_or_make(const std::string& destination);
  outlet make(const std::string& destination) const;

  const settings settings_;
  request_queue& admin_;
  const bool any_set_;

  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const outlet>> made_;
  std::size_t sweep_at_ = 0;
};

} // namespace mailroom::detail
