#pragma once

#include "client/client.hpp"

#include <set>

namespace mailroom::amqp {

/// AMQP cannot list queues, so a queue lists ours, in a message each. It is read by an exclusive
/// consumer, so while this object lives no other process reads or changes what groups there are.
class catalog {
public:
  // Stored letters.
  enum class kind : char {
    queue = 'q',  // The plain queue is ours. The name is when its first message was due.
    reader = 'r', // An application that names no group.
    group = 'g',
    heir = 'h', // A group that has yet to get all of the plain queue. `@` is that queue itself.
  };

  /// Waits for its turn.
  explicit catalog(client& broker);

  std::set<std::string> destinations() const;
  std::set<std::string> names(kind of, const std::string& destination) const;
  bool has(kind of, const std::string& destination, const std::string& name) const;

  /// Each is stored by the next commit. During an alarm, that is only after the alarm.
  void add(kind of, const std::string& destination, const std::string& name);
  void remove(kind of, const std::string& destination, const std::string& name);
  void commit();

  /// Lets others in. What was read stays readable.
  void close() { reading_.reset(); }

private:
  void take_turn();
  void read();

  client& broker_;
  std::unique_ptr<channel> reading_;
  std::unique_ptr<channel> writing_;
  // To the delivery tags of its copies.
  std::map<std::tuple<std::string, kind, std::string>, std::vector<std::uint64_t>> entries_;
};

} // namespace mailroom::amqp
