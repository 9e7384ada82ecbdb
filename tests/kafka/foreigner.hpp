#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

struct rd_kafka_s;

namespace mailroom::test {

/// Another program on the test's broker, which knows nothing of mailroom.
class foreigner {
public:
  using properties = std::map<std::string, std::string>;
  using bytes = std::optional<std::string>;

  struct record {
    bytes value{};
    bytes key{};
    std::map<std::string, bytes> headers{};
    int partition = 0;
  };

  /// With a `group.id` it is a consumer.
  explicit foreigner(properties given = {});

  void create(const std::string& topic, int partitions, const properties& config = {});
  void drop(const std::string& topic);
  bool has_topic(const std::string& topic);
  /// Those that are up.
  int count_brokers();
  /// Empty if the topic has no such value.
  std::string config_of(const std::string& topic, const std::string& name);
  /// Of partition 0, as are the next four.
  std::int64_t start_of(const std::string& topic);
  void delete_before(const std::string& topic, std::int64_t offset);
  std::int64_t committed(const std::string& topic) { return commit_of(topic).first; }
  /// The offset, and its metadata.
  std::pair<std::int64_t, std::string> commit_of(const std::string& topic);
  void commit(const std::string& topic, std::int64_t offset, const std::string& metadata);

  void send(const std::string& topic, const std::vector<record>& records);
  void send_in_transaction(const std::string& topic, const std::string& value, bool commits);

  void subscribe(const std::string& topic);
  /// Waits a moment for one.
  std::optional<record> poll();
  /// Those that a new group finds first.
  static std::vector<record> read(const std::string& topic, std::size_t count);

private:
  std::shared_ptr<rd_kafka_s> client_;
  bool has_transactions_ = false;
};

} // namespace mailroom::test
