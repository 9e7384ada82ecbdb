#include "notifications.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

namespace mailroom::postgres {

using namespace std::chrono_literals;

notifications::notifications(const transports::server_access& access, transports::waker wake,
                             duration timeout)
    : access_{access}, wake_{std::move(wake)}, timeout_{timeout},
      thread_{[this](const std::stop_token& stop) { run(stop); }} {}

void notifications::catch_up() {
  const std::lock_guard lock{mutex_};
  announced_.clear();
  missed_some_ = false;
}

void notifications::watch(const std::string& destination) {
  const std::lock_guard lock{mutex_};
  if (missed_some_ || announced_.contains(destination))
    wake_(destination);
  watched_.insert(destination);
}

void notifications::heard(const std::string& destination) {
  const std::lock_guard lock{mutex_};
  announced_.insert(destination);
  if (watched_.erase(destination) > 0)
    wake_(destination);
}

void notifications::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    try {
      listen(stop);
    } catch (const error& failure) {
      // The connection that fetches reports the outage, and polls meanwhile.
      log::debug(failure.what());
    }
    std::unique_lock lock{mutex_};
    resting_.wait_for(lock, stop, 500ms, [] { return false; });
  }
}

void notifications::listen(const std::stop_token& stop) {
  wire link{access_, steady_now() + timeout_};
  // libpq closes its socket when it fails, and the number could then be another's.
  const std::unique_ptr<FILE, int (*)(FILE*)> socket{
      ::fdopen(::fcntl(PQsocket(link.get()), F_DUPFD_CLOEXEC, 0), "r"), std::fclose};
  if (!socket)
    throw unavailable{"out of file descriptors"};
  const std::stop_callback hang_up{stop, [&] { ::shutdown(::fileno(socket.get()), SHUT_RDWR); }};
  link.queue("LISTEN mailroom");
  link.exchange();
  {
    const std::lock_guard lock{mutex_};
    missed_some_ = true;
    for (const auto& destination : watched_)
      wake_(destination);
  }

  for (;;) {
    while (const std::unique_ptr<PGnotify, void (*)(void*)> next{PQnotifies(link.get()), PQfreemem})
      heard(next->extra);
    if (sql::wait_for_socket(PQsocket(link.get()), POLLIN, steady_now() + timeout_)) {
      link.consume();
    } else {
      // Silence may be a link that is half open.
      link.set_deadline(steady_now() + timeout_);
      link.queue("SELECT 1");
      link.exchange();
    }
  }
}

} // namespace mailroom::postgres
