#pragma once

#include <mailroom/schema.hpp>
#include <mailroom/server_access.hpp>
#include <mailroom/settings.hpp>

#include <map>
#include <string>
#include <vector>

namespace mailroom::kafka {

using properties = std::map<std::string, std::string, std::less<>>;

inline constexpr std::string_view record_size_setting = "mailroom.messaging.kafka.max-record-size";
inline constexpr std::string_view create_setting = "mailroom.messaging.kafka.create-topics";
inline constexpr std::string_view start_setting = "mailroom.messaging.kafka.start";

std::vector<setting> kafka_settings();

/// What the URL and the settings say. Construction checks them, and throws usage_error.
class options {
public:
  options(const url& address, const settings& from);

  /// For librdkafka. Each call reads the files of secrets again.
  properties for_producer() const;
  properties for_consumer() const;

  const url& address() const { return access_.address(); }
  /// Zero leaves it to the broker.
  int partitions_of(const std::string& destination) const;
  /// Empty for none.
  std::string type_id_of(const std::string& destination) const;

  const duration timeout;
  const duration lease;
  const duration hand_over;
  const std::size_t largest_record;
  const int replicas;
  const bool creates_topics;
  const std::string start;

private:
  properties with_access(properties all) const;

  transports::server_access access_;
  settings settings_;
  std::string mechanism_;
  properties producer_;
  properties consumer_;
};

} // namespace mailroom::kafka
