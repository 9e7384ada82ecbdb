#include "work/process_tree.hpp"

#include "io/descriptor.hpp"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <sstream>
#include <vector>

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace mailroom::cli {
namespace {

// Written before there are threads, and never destroyed: a stuck handler may outlast main().
struct {
  pid_t pid = 0;
  int socket = -1;
  std::uint64_t name = 0;
  std::uint64_t since = 0; // When we started, in clock ticks. No descendant is older.
} warden;

/// The name is this process's own, so the marks of nested mailrooms add up.
std::string mark_prefix() {
  return fmt::format("_MAILROOM_{:016X}=", warden.name);
}

std::string read_proc(pid_t pid, std::string_view name) {
  std::ostringstream content;
  content << std::ifstream{fmt::format("/proc/{}/{}", pid, name)}.rdbuf();
  return content.str();
}

struct living {
  pid_t parent = 0;
  pid_t session = 0;
  std::uint64_t since = 0;
};

std::optional<living> look_up(pid_t pid) {
  const auto stat = read_proc(pid, "stat");
  std::istringstream fields{stat.substr(stat.rfind(')') + 1)};
  living found;
  char state = 0;
  std::string skipped;
  fields >> state >> found.parent >> skipped >> found.session;
  for (int field = 7; field < 22; ++field)
    fields >> skipped;
  return fields >> found.since && state != 'Z' ? std::optional{found} : std::nullopt;
}

std::vector<pid_t> members(const std::set<pid_t>& sessions, std::string_view mark) {
  std::vector<pid_t> found;
  std::multimap<pid_t, pid_t> others; // By parent.
  std::error_code failed;
  for (std::filesystem::directory_iterator next{"/proc", failed}, end; next != end;
       next.increment(failed)) {
    const auto pid = static_cast<pid_t>(std::strtol(next->path().filename().c_str(), nullptr, 10));
    const auto about = pid > 0 ? look_up(pid) : std::nullopt;
    if (!about || about->since < warden.since)
      continue;
    if (sessions.contains(about->session) ||
        (!mark.empty() && read_proc(pid, "environ").find(mark) != std::string::npos))
      found.push_back(pid);
    else
      others.emplace(about->parent, pid);
  }
  for (std::size_t index = 0; index < found.size(); ++index)
    while (auto child = others.extract(found[index]))
      found.push_back(child.mapped());
  return found;
}

/// Looks again after each round, as a member may have forked meanwhile.
void kill_members(const std::set<pid_t>& sessions, std::string_view mark) {
  constexpr int most_rounds = 100;
  bool any = true;
  for (int round = 0; any && round < most_rounds; ++round) {
    any = false;
    for (const pid_t member : members(sessions, mark))
      any = ::kill(member, SIGKILL) == 0 || any;
    if (any)
      ::usleep(2000);
  }
}

/// Hears each session's number when it begins, and its negative when it ends.
[[noreturn]] void keep_watch(int socket) {
  // What is aimed at mailroom's group or name must miss the one that cleans up after it.
  ::setsid();
  ::prctl(PR_SET_NAME, "warden");
  for (const int number : {SIGHUP, SIGINT, SIGTERM})
    std::signal(number, SIG_IGN);
  ::dup2(socket, STDIN_FILENO);
  ::closefrom(STDIN_FILENO + 1);

  std::set<pid_t> sessions;
  for (pid_t news = 0;
       uninterrupted([&] { return ::read(STDIN_FILENO, &news, sizeof news); }) > 0;) {
    if (news > 0)
      sessions.insert(news);
    else
      sessions.erase(-news);
  }
  kill_members(sessions, mark_prefix());
  ::_exit(EXIT_SUCCESS);
}

void tell_warden(pid_t news) {
  if (warden.pid > 0)
    uninterrupted([&] { return ::send(warden.socket, &news, sizeof news, MSG_NOSIGNAL); });
}

void dismiss_warden() {
  ::shutdown(warden.socket, SHUT_WR);
  uninterrupted([] { return ::waitpid(warden.pid, nullptr, 0); });
}

} // namespace

void start_warden() {
  std::random_device random;
  warden.name = std::uniform_int_distribution<std::uint64_t>{}(random);
  warden.since = look_up(::getpid()).value_or(living{}).since;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0)
    warden.pid = ::fork();
  else
    warden.pid = -1;
  if (const int code = errno; warden.pid < 0)
    throw system_failure{"cannot start the process that cleans up after commands", code};
  if (warden.pid == 0)
    keep_watch(ends[0]);
  ::close(ends[0]);
  warden.socket = ends[1];
  std::atexit(dismiss_warden);
}

process_tree::process_tree() {
  static std::atomic<std::uint64_t> count;
  // The dot keeps one mark from being the start of another.
  if (warden.pid > 0)
    mark_ = fmt::format("{}{}.", mark_prefix(), ++count);
}

void process_tree::plant(pid_t leader) {
  leader_ = leader;
  tell_warden(leader);
}

void process_tree::kill() const {
  if (leader_ > 0)
    kill_members({leader_}, mark_);
}

void process_tree::forget() {
  if (leader_ > 0)
    tell_warden(-std::exchange(leader_, 0));
}

} // namespace mailroom::cli
