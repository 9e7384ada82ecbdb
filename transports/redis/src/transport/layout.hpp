#pragma once

#include "client/request.hpp"

#include <mailroom/backend.hpp>

namespace mailroom::redis {

/// The names of the keys and channels, and how the scripts are called. These are a stored format:
/// docs/formats.md lists them.
class layout {
public:
  layout(const std::string& database, const transports::terms& terms);

  /// The set of all destinations.
  static std::string registry();
  /// One of the keys beside a destination's stream, which is named as the destination.
  static std::string key(std::string_view destination, std::string_view job);
  /// The scratch consumer group through which a fetch reads.
  static constexpr std::string_view reader = "mailroom/reader";

  std::string channel(std::string_view destination) const;
  std::string_view destination_of(std::string_view channel) const;

  /// Begins a call of an operation of main.lua, on the request's destination.
  request& call(request& on, std::string_view operation) const;
  request calling(std::string_view destination, std::string_view operation) const;
  /// A call of publish.lua.
  request publishing(std::string_view destination) const;

  static void add_group(request& to, const transports::group_spec& group);

private:
  request& call(request& on, const script& called, std::string_view operation) const;

  std::string channel_prefix_;
  std::string lease_time_;
};

} // namespace mailroom::redis
