#pragma once

#include "client/reply.hpp"
#include "client/socket.hpp"

#include <initializer_list>

struct redisReader;

namespace mailroom::redis {

using words = std::initializer_list<std::string_view>;

/// A pipelined conversation with one server, for one thread. After a throw it must be discarded.
class link {
public:
  link(const socket_options& options, instant deadline);

  const std::string& name() const { return name_; }

  /// A long pipeline leaves in parts, so that the server works while the rest is formatted.
  void queue(std::span<const std::string_view> command, instant deadline);
  void queue(words command, instant deadline) { queue({command.begin(), command.end()}, deadline); }
  void flush(instant deadline);

  /// Flushes, and waits for the next `count` replies.
  replies receive(std::size_t count, instant deadline);
  /// Flushes, and gives the next reply, or none at the deadline or after an interrupt.
  replies listen(instant deadline);
  /// The reply to one command, good until the next call. It may be an error.
  const reply& ask(words command, instant deadline);
  /// As `ask`, but it throws an error.
  const reply& call(words command, instant deadline) {
    return checked(ask(command, deadline), name_);
  }

  void interrupt() { socket_.interrupt(); }
  [[noreturn]] void time_out() const { socket_.time_out(); }

private:
  bool read_into(replies& into, instant deadline);
  void hand_over_memory(replies& to);

  std::string name_;
  socket socket_;
  std::string output_;
  std::vector<const char*> starts_;
  std::vector<std::size_t> sizes_;
  std::shared_ptr<reply_memory> memory_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  replies last_;
};

} // namespace mailroom::redis
