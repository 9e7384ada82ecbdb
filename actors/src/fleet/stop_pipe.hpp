#pragma once

#include <mailroom/descriptor.hpp>
#include <mailroom/settings.hpp>

#include <functional>
#include <mutex>
#include <thread>

namespace mailroom::detail {

/// An app's entry among the local ones: a named pipe that it keeps open. A byte asks it to stop,
/// and the name goes when it has. So a request can reach no process but the one that made the pipe,
/// and a pipe with no reader is that of a process that died. Any thread may use it.
class stop_pipe {
public:
  stop_pipe() = default;
  ~stop_pipe() { close(); }
  stop_pipe(const stop_pipe&) = delete;
  stop_pipe& operator=(const stop_pipe&) = delete;

  /// An app that cannot have an entry goes without. `on_request` runs on a thread of the pipe's.
  void open(const settings& from, std::string_view destination, std::function<void()> on_request);
  void close();

private:
  std::mutex mutex_;
  bool closed_ = false;
  std::string path_;
  descriptor pipe_;
  std::thread reader_;
};

} // namespace mailroom::detail
