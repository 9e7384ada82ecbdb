#include <mailroom/local_apps.hpp>

#include "fleet/stop_pipe.hpp"
#include "state/names.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

namespace mailroom {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto folder_setting = "mailroom.shutdown.folder";
constexpr std::string_view entry_suffix = ".stop";

/// Not XDG_RUNTIME_DIR, which a service and a login of one user seldom agree on.
fs::path entries_folder(const settings& from) {
  const auto given = from.text(folder_setting);
  return given.empty() ? fs::temp_directory_path() / fmt::format("mailroom-{}", ::geteuid())
                       : fs::absolute(given);
}

/// False if it does not exist.
bool check_private(const fs::path& folder) {
  struct stat found {};
  if (::lstat(folder.c_str(), &found) != 0 && errno == ENOENT)
    return false;
  if (!S_ISDIR(found.st_mode) || found.st_uid != ::geteuid() ||
      (found.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    throw error{fmt::format("'{}' is not a folder that only this user can change; remove it, or "
                            "set {}",
                            folder.string(), folder_setting)};
  return true;
}

/// Fails with ENXIO if the app has died.
descriptor open_entry(const std::string& path, int access) {
  return descriptor{::open(path.c_str(), access | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW)};
}

/// It also removes the entries of the dead.
std::vector<local_app> apps_in(const fs::path& folder) {
  std::vector<local_app> found;
  for (const auto& entry : fs::directory_iterator{folder}) {
    std::error_code gone;
    if (entry.path().extension() != entry_suffix || !entry.is_fifo(gone))
      continue;
    local_app next{.path = entry.path()};
    if (const auto pipe = open_entry(next.path, O_WRONLY); pipe.get() < 0) {
      if (errno == ENXIO)
        fs::remove(entry.path(), gone);
      continue;
    }
    std::istringstream name{entry.path().filename()};
    (name >> next.pid).ignore();
    std::getline(std::getline(name, next.application, ','), next.destination, ',');
    found.push_back(std::move(next));
  }
  std::ranges::sort(found, {}, &local_app::pid);
  return found;
}

/// Empty if the app had gone. It writes through a reading end, so that no SIGPIPE can come of it.
descriptor ask_to_stop(const local_app& asked) {
  auto watched = open_entry(asked.path, O_WRONLY);
  if (watched.get() >= 0 && ::write(open_entry(asked.path, O_RDWR).get(), "s", 1) < 0)
    log::debug("an app stopped before it was asked to");
  return watched;
}

stop_result await_stop(const local_app& asked, const descriptor& pipe, instant deadline) {
  // A child that the app has forked may hold the pipe open for longer, so the name is watched too.
  for (bool has_reader = pipe.get() >= 0; fs::exists(asked.path);) {
    if (!has_reader)
      return stop_result::died;
    if (steady_now() >= deadline)
      return stop_result::still_draining;
    pollfd closing{.fd = pipe.get()};
    has_reader = ::poll(&closing, 1, 100) <= 0;
  }
  return stop_result::drained;
}

} // namespace

std::vector<local_app> local_apps(const settings& from) {
  const auto folder = entries_folder(from);
  return check_private(folder) ? apps_in(folder) : std::vector<local_app>{};
}

std::vector<stop_result> stop_local_apps(std::span<const local_app> chosen, instant deadline) {
  std::vector<descriptor> pipes;
  pipes.reserve(chosen.size());
  for (const auto& next : chosen)
    pipes.push_back(ask_to_stop(next));
  std::vector<stop_result> results;
  results.reserve(chosen.size());
  for (std::size_t index = 0; index < chosen.size(); ++index)
    results.push_back(await_stop(chosen[index], pipes[index], deadline));
  return results;
}

void detail::stop_pipe::open(const settings& from, std::string_view destination,
                             std::function<void()> on_request) {
  const std::lock_guard lock{mutex_};
  if (closed_)
    return;
  try {
    const auto folder = entries_folder(from);
    ::mkdir(folder.c_str(), S_IRWXU);
    if (check_private(folder))
      apps_in(folder);
    // It gets its name only once it has a reader, or it would pass for that of the dead.
    const std::string draft = folder / random_token(8);
    if (::mkfifo(draft.c_str(), S_IRUSR | S_IWUSR) != 0)
      throw std::system_error{errno, std::generic_category(), folder};
    pipe_ = descriptor{::open(draft.c_str(), O_RDWR | O_CLOEXEC)};
    const auto named = folder / fmt::format("{},{:.100},{:.100},{}{}", ::getpid(),
                                            escaped(from.text("mailroom.application.name")),
                                            destination, random_token(4), entry_suffix);
    fs::rename(draft, named);
    path_ = named;
  } catch (const std::exception& failure) {
    return log::debug(fmt::format("'mailroom stop' will not find this app: {}", failure.what()));
  }
  reader_ = std::thread{[pipe = pipe_.get(), stop = std::move(on_request)] {
    char byte = 0;
    while (::read(pipe, &byte, 1) < 0 && errno == EINTR) {
    }
    if (byte == 's')
      stop();
  }};
}

void detail::stop_pipe::close() {
  const std::lock_guard lock{mutex_};
  if (std::exchange(closed_, true) || !reader_.joinable())
    return;
  ::unlink(path_.c_str());
  while (::write(pipe_.get(), "e", 1) < 0 && errno == EINTR) {
  }
  reader_.join();
  pipe_ = {};
}

} // namespace mailroom
