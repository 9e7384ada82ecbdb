#include "support/process.hpp"

#include <algorithm>
#include <csignal>
#include <stdexcept>
#include <system_error>

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace mailroom::test {
namespace {

template <class Result>
Result checked(Result result, const char* call) {
  if (result < 0)
    throw std::system_error{errno, std::generic_category(), call};
  return result;
}

std::array<int, 2> make_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "pipe2");
  return ends;
}

void write_all(int file, std::string_view text) {
  while (!text.empty())
    text.remove_prefix(checked(::write(file, text.data(), text.size()), "write"));
}

// A file, unlike a pipe, takes any amount before the child reads.
int file_holding(std::string_view text) {
  int file = checked(::memfd_create("input", MFD_CLOEXEC), "memfd_create");
  write_all(file, text);
  ::lseek(file, 0, SEEK_SET);
  return file;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& extra) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string text{*entry};
    if (!text.starts_with("MAILROOM_") && !extra.contains(text.substr(0, text.find('='))))
      entries.push_back(text);
  }
  for (const auto& [name, value] : extra)
    entries.emplace_back(name).append("=").append(value);
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

pid_t spawn(const command& what, const std::array<int, 3>& standard_streams) {
  auto args = what.args;
  auto environment = environment_with(what.env);
  auto argv = pointers_to(args);
  auto envp = pointers_to(environment);
  pid_t pid = checked(::fork(), "fork");
  // Both sides make the group, as either may run first.
  ::setpgid(pid, pid);
  if (pid != 0)
    return pid;
  // A test that crashes leaves nothing running.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  for (int number : {SIGPIPE, SIGINT, SIGTERM})
    std::signal(number, SIG_DFL);
  for (int stream = 0; stream < 3; ++stream)
    ::dup2(standard_streams[stream], stream);
  if (what.cwd.empty() || ::chdir(what.cwd.c_str()) == 0)
    ::execvpe(argv[0], argv.data(), envp.data());
  ::_exit(127);
}

// Leaves the process unreaped, so that its id is not reused while it may still be signalled.
int status_of(pid_t pid) {
  siginfo_t info{};
  ::waitid(P_PID, pid, &info, WEXITED | WNOWAIT);
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

} // namespace

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  for (size_t end = 0; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1))
    lines.emplace_back(text.substr(0, end));
  return lines;
}

process::process(const command& what) : name_{what.args.at(0)} {
  // Writing to a child that has ended must fail the test, not end it.
  std::signal(SIGPIPE, SIG_IGN);
  auto in = what.open_input ? make_pipe() : std::array{file_holding(what.input), -1};
  auto out = make_pipe();
  auto err = make_pipe();
  std::array childs_ends{in[0], out[1], err[1]};
  pid_ = spawn(what, childs_ends);
  std::ranges::for_each(childs_ends, ::close);
  input_ = in[1];
  collector_ = std::thread{&process::collect, this, std::array{out[0], err[0]}};
}

process::~process() {
  ::kill(-pid_, SIGKILL);
  close_input();
  collector_.join();
  ::waitpid(pid_, nullptr, 0);
}

std::string process::out() const {
  std::scoped_lock lock{mutex_};
  return streams_[0];
}

std::string process::err() const {
  std::scoped_lock lock{mutex_};
  return streams_[1];
}

void process::write(std::string_view text) const {
  write_all(input_, text);
}

void process::close_input() {
  if (input_ >= 0)
    ::close(input_);
  input_ = -1;
}

void process::signal(int number) const {
  checked(::kill(pid_, number), "kill");
}

std::string process::wait_for_line(std::string_view text, std::chrono::milliseconds limit) {
  return await_line(streams_[0], text, limit);
}

std::string process::wait_for_error(std::string_view text, std::chrono::milliseconds limit) {
  return await_line(streams_[1], text, limit);
}

std::vector<std::string> process::wait_for_lines(size_t count, std::chrono::milliseconds limit) {
  await(std::to_string(count) + " lines", limit,
        [&] { return static_cast<size_t>(std::ranges::count(streams_[0], '\n')) >= count; });
  return lines_of(out());
}

finished process::wait(std::chrono::milliseconds limit) {
  await("its end", limit, [this] { return status_.has_value(); });
  return {*status_, out(), err()};
}

// Ends with the process and not with the pipes, which a descendant may keep open.
void process::collect(std::array<int, 2> pipes) {
  auto ended = static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0));
  std::array<pollfd, 3> watched{{{pipes[0], POLLIN}, {pipes[1], POLLIN}, {ended, POLLIN}}};
  std::vector<char> buffer(size_t{64} * 1024);
  for (bool over = false; !over; changed_.notify_all()) {
    // Where the kernel has no pidfd, the closing of both pipes stands in for it.
    bool is_silent = watched[0].fd < 0 && watched[1].fd < 0;
    over = is_silent || watched[2].revents != 0;
    while (::poll(watched.data(), over ? 2 : 3, over ? 0 : -1) > 0) {
      std::scoped_lock lock{mutex_};
      for (size_t stream = 0; stream < 2; ++stream) {
        if (watched[stream].revents == 0)
          continue;
        if (auto size = ::read(pipes[stream], buffer.data(), buffer.size()); size > 0)
          streams_[stream].append(buffer.data(), size);
        else
          watched[stream].fd = -1;
      }
      if (!over)
        break;
    }
  }
  std::ranges::for_each(std::array{pipes[0], pipes[1], ended}, ::close);
  int status = status_of(pid_);
  std::scoped_lock lock{mutex_};
  status_ = status;
  changed_.notify_all();
}

void process::await(const std::string& what, std::chrono::milliseconds limit,
                    const std::function<bool()>& satisfied) {
  std::unique_lock lock{mutex_};
  changed_.wait_for(lock, limit, [&] { return status_ || satisfied(); });
  if (satisfied())
    return;
  auto state = status_ ? "ended with " + std::to_string(*status_) : "still runs";
  throw std::runtime_error{name_ + " " + state + " after a wait for " + what + "\nstdout:\n" +
                           streams_[0] + "\nstderr:\n" + streams_[1]};
}

std::string process::await_line(const std::string& stream, std::string_view text,
                                std::chrono::milliseconds limit) {
  std::string line;
  await("a line with '" + std::string{text} + "'", limit, [&] {
    size_t end = stream.find('\n', stream.find(text));
    if (end == stream.npos)
      return false;
    line = lines_of(std::string_view{stream}.substr(0, end + 1)).back();
    return true;
  });
  return line;
}

finished run(const command& what, std::chrono::milliseconds limit) {
  return process{what}.wait(limit);
}

} // namespace mailroom::test
