#include "work/spawn.hpp"

#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

namespace mailroom::cli {
namespace {

std::vector<std::string> candidates_for(const std::string& name) {
  if (name.find('/') != std::string::npos)
    return {name};
  const char* const path = std::getenv("PATH");
  std::vector<std::string> candidates;
  boost::split(candidates, std::string{path != nullptr ? path : "/usr/bin:/bin"},
               [](char letter) { return letter == ':'; });
  for (auto& folder : candidates)
    folder = std::filesystem::path{folder} / name;
  return candidates;
}

struct pipe_ends {
  descriptor read;
  descriptor write;
};

pipe_ends make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    throw system_failure{"cannot make a pipe (lower --concurrency, or raise ulimit -n)", errno};
  return {descriptor{ends[0]}, descriptor{ends[1]}};
}

descriptor without_blocking(descriptor end) {
  ::fcntl(end.get(), F_SETFL, O_NONBLOCK);
  return end;
}

struct launch {
  const char* path;
  const char* folder;
  char* const* arguments;
  char* const* environment;
  std::array<int, 3> streams;
  pid_t parent = ::getpid();
  volatile int failure = 0; // The child's errno.
};

/// Our handlers must not run in the child, which shares our memory until it calls exec. A signal
/// that we were started with ignored, as by nohup, stays so unless the child needs it.
void reset_signals() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction current {};
    if (::sigaction(number, nullptr, &current) == 0 && current.sa_handler != SIG_IGN &&
        current.sa_handler != SIG_DFL)
      std::signal(number, SIG_DFL);
  }
  for (const int number : {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ}) {
    std::signal(number, SIG_IGN); // Drops one that was sent to our group before the child left it.
    std::signal(number, SIG_DFL);
  }
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

/// Runs between vfork and exec, so it makes only system calls.
[[noreturn]] void become(launch& plan) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() == plan.parent && ::setsid() >= 0 && ::dup2(plan.streams[0], STDIN_FILENO) >= 0 &&
      ::dup2(plan.streams[1], STDOUT_FILENO) >= 0 && ::dup2(plan.streams[2], STDERR_FILENO) >= 0 &&
      (*plan.folder == '\0' || ::chdir(plan.folder) == 0)) {
    ::closefrom(STDERR_FILENO + 1);
    reset_signals();
    ::execve(plan.path, plan.arguments, plan.environment);
  }
  plan.failure = errno;
  ::_exit(EXIT_FAILURE);
}

/// posix_spawn cannot ask for the parent-death signal, and fork would copy our page tables.
[[gnu::noinline]] pid_t start(launch& plan) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = ::vfork();
  if (pid == 0)
    become(plan);
  if (pid < 0)
    plan.failure = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pid;
}

[[noreturn]] void refuse_start(const program& what, int code) {
  const auto cannot = fmt::format("cannot run '{}'", what.path);
  if (code == E2BIG)
    throw too_large{cannot};
  if (code == ENOEXEC)
    throw system_failure{cannot + ": it is not a program; a script must start with a #! line"};
  if (code == ENOENT && ::access(what.path.c_str(), F_OK) == 0)
    throw system_failure{cannot + ": its interpreter does not exist; check its #! line, and that "
                                  "its line ends are not CRLF"};
  throw system_failure{cannot, code};
}

} // namespace

program find_program(const std::vector<std::string>& words, const std::string& folder) {
  const auto& name = words.front();
  std::string why = "there is no such command; check its spelling and PATH";
  for (const auto& relative : candidates_for(name)) {
    const std::string candidate = std::filesystem::path{folder} / relative;
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(candidate, ignored))
      continue;
    if (::access(candidate.c_str(), X_OK) == 0)
      return {candidate, words, folder};
    why = fmt::format("it is not executable; use 'chmod +x {}'", candidate);
  }
  if (name.find(' ') != std::string::npos)
    why += ", and put sh -c before a line of shell";
  throw usage_error{fmt::format("cannot run '{}': {}", name, why)};
}

child::child(const program& what, std::vector<const char*> environment) {
  std::vector<const char*> arguments;
  arguments.reserve(what.arguments.size() + 1);
  for (const auto& argument : what.arguments)
    arguments.push_back(argument.c_str());
  arguments.push_back(nullptr);
  if (!tree_.mark().empty())
    environment.push_back(tree_.mark().c_str());
  environment.push_back(nullptr);

  auto in = make_pipe();
  auto out = make_pipe();
  auto err = make_pipe();
  launch plan{.path = what.path.c_str(),
              .folder = what.folder.c_str(),
              .arguments = const_cast<char* const*>(arguments.data()),
              .environment = const_cast<char* const*>(environment.data()),
              .streams = {in.read.get(), out.write.get(), err.write.get()}};
  pid_ = start(plan);
  if (plan.failure != 0) {
    if (pid_ > 0)
      reap();
    refuse_start(what, plan.failure);
  }
  tree_.plant(pid_);
  input = without_blocking(std::move(in.write));
  output = without_blocking(std::move(out.read));
  errors = without_blocking(std::move(err.read));
  end_notice = descriptor{static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0))};
}

child::~child() {
  if (pid_ > 0) {
    kill_tree();
    reap();
  }
}

bool child::has_ended() const {
  siginfo_t about{};
  ::waitid(P_PID, static_cast<id_t>(pid_), &about, WEXITED | WNOHANG | WNOWAIT);
  return about.si_pid != 0;
}

void child::signal_group(int number) const {
  ::kill(-pid_, number);
}

void child::kill_tree() const {
  tree_.kill();
  signal_group(SIGKILL);
}

int child::reap() {
  tree_.forget();
  int status = 0;
  uninterrupted([&] { return ::waitpid(pid_, &status, 0); });
  pid_ = -1;
  return status;
}

} // namespace mailroom::cli
