#include "command.hpp"
#include "io/output.hpp"
#include "work/environment.hpp"
#include "work/process_tree.hpp"
#include "work/spawn.hpp"

#include <mailroom/app.hpp>

#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <thread>

#include <sys/prctl.h>
#include <sys/wait.h>
#include <sysexits.h>

namespace mailroom::cli {
namespace {

using namespace std::chrono_literals;

std::atomic<pid_t> running = 0;

void signal_command(int number) {
  if (const pid_t pid = running; pid > 0)
    ::kill(pid, number);
}

/// The command shares our streams and process group, so that it can use the terminal. It is killed
/// if we are, since nothing would renew its lock.
void start(const program& what, std::vector<const char*> variables) {
  std::vector<const char*> words;
  words.reserve(what.arguments.size() + 1);
  for (const auto& word : what.arguments)
    words.push_back(word.c_str());
  words.push_back(nullptr);
  variables.push_back(nullptr);
  const auto excuse = fmt::format("mailroom: cannot run '{}'; check its #! line\n", what.path);

  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid < 0)
    throw system_failure{"cannot start the command", errno};
  if (pid == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGPIPE, SIG_DFL);
    std::signal(SIGXFSZ, SIG_DFL);
    if (::getppid() == parent)
      ::execve(what.path.c_str(), const_cast<char* const*>(words.data()),
               const_cast<char* const*>(variables.data()));
    std::ignore = ::write(STDERR_FILENO, excuse.data(), excuse.size());
    ::_exit(126);
  }
  running = pid;
}

void pass_signals_on() {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int number, siginfo_t* about, void*) {
    // What the terminal sends, the command has had itself.
    if (about->si_code != SI_KERNEL)
      signal_command(number);
  };
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM})
    ::sigaction(number, &action, nullptr);
}

/// Returns the status as a shell gives it.
int await_command(const held_lock& held) {
  std::promise<void> ended;
  const std::stop_callback when_lost{held.stop_token(), [over = ended.get_future()] {
                                       signal_command(SIGTERM);
                                       if (over.wait_for(5s) == std::future_status::timeout)
                                         signal_command(SIGKILL);
                                     }};
  // It is left unreaped, so that its id cannot pass to another process while we may signal it.
  siginfo_t end{};
  uninterrupted(
      [&] { return ::waitid(P_PID, static_cast<id_t>(running), &end, WEXITED | WNOWAIT); });
  ended.set_value();
  return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

int run_locked(const arguments& given) {
  start_warden();
  const auto& name = given.operands.front();
  const auto wait = given.time("--wait").value_or(0ms);
  const auto what = find_program(given.program);
  app owner{given.settings()};
  const auto wanted = owner.lock(name);
  const auto held = wanted.try_acquire(wait);
  if (!held) {
    print_error(fmt::format("the lock '{}' is held by {}; try later, or give a longer --wait", name,
                            wanted.owner().value_or("another process")));
    return EX_TEMPFAIL;
  }

  const auto from = given.sources();
  const environment inherited{owner.settings(), from.file || !from.flags.empty()};
  process_tree tree;
  const std::vector<std::string> added{fmt::format("LOCK_FENCE={}", held->fence()), tree.mark()};
  start(what, inherited.with(added));
  tree.plant(running);
  pass_signals_on();
  const int status = await_command(*held);
  // Before the release, or what it left running would work beside the next holder.
  tree.kill();
  if (!held->held())
    throw error{fmt::format("the lock '{}' was lost while the command ran; check the store, or "
                            "raise mailroom.lock.lease",
                            name)};
  return status;
}

} // namespace

command lock_command() {
  return {
      .name = "lock",
      .summary = "Run a command while holding a lock that all replicas share",
      .operands = {"NAME"},
      .runs_program = true,
      .options = {{"--wait", "DURATION", "Wait this long for the lock; the default is not to"}},
      .notes = "The exit status is COMMAND's, or 75 if the lock is held. COMMAND gets the fencing\n"
               "number in LOCK_FENCE. Neither it nor what it started outlives the lock.",
      .example = {"mailroom lock backup --wait 10s -- echo backing up"},
      .run = run_locked,
  };
}

} // namespace mailroom::cli
