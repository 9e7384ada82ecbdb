#pragma once

#include <mailroom/settings.hpp>
#include <mailroom/transport.hpp>
#include <mailroom/url.hpp>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>

namespace mailroom::transports {

/// Checks the URL, and connects to nothing yet.
using factory = std::unique_ptr<transport> (*)(const url&, const settings&);

void register_scheme(std::string scheme, factory make);

/// The transport of `mailroom.messaging.url`. Throws usage_error.
std::unique_ptr<transport> open(const settings& from);
/// The transport of another URL, which errors attribute to the named setting.
std::unique_ptr<transport> open(const url& address, std::string_view setting, const settings& from);

/// The settings that every back end keeps to.
struct terms {
  explicit terms(const settings& from);

  /// A reply channel keeps nothing that is finished.
  terms of(std::string_view destination) const;

  duration lease;
  duration keep_for;
  std::int64_t keep_messages;
  std::int64_t keep_bytes;
};

/// Refuses a message that is for one group only, when that group does not exist.
refusal missing_group(std::size_t publication, std::size_t index, const message& refused);

/// Lowers a wait that may not be set yet.
inline void keep_sooner(std::optional<duration>& soonest, duration wait) {
  soonest = std::max(duration::zero(), std::min(soonest.value_or(wait), wait));
}

/// Takes one message out of a credit.
inline void spend(credit& left, std::size_t bytes) {
  left.messages = bytes < left.bytes ? left.messages - 1 : 0;
  left.bytes -= std::min(left.bytes, bytes);
}

} // namespace mailroom::transports

/// Opens the function that registers a back end. It runs before the constructors of a program's
/// own globals, and the back end's CMake target names it to the linker.
#define MAILROOM_BACKEND(name) extern "C" [[gnu::constructor(200)]] void mailroom_register_##name()
