#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/settings.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace mailroom {

/// A started app of this user on this host.
struct local_app {
  std::int64_t pid = 0;
  std::string application;
  std::string destination; // Of its first listener, if it had one when it started.
  std::string path;        // Of its entry in `mailroom.shutdown.folder`.
};

/// In order of pid. Throws `error` if the folder is not this user's alone.
std::vector<local_app> local_apps(const settings& from);

enum class stop_result { drained, died, still_draining };

/// Has each call request_stop, and waits until they have stopped. No signal is sent.
std::vector<stop_result> stop_local_apps(std::span<const local_app> chosen, instant deadline);

} // namespace mailroom
