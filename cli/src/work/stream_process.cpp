#include "work/stream_process.hpp"

#include "io/json.hpp"
#include "io/json_fields.hpp"
#include "io/text.hpp"

#include <mailroom/log.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <poll.h>
#include <sys/ioctl.h>

namespace mailroom::cli {
namespace {

std::string fault_in(std::string_view broken_answer, std::size_t max_depth) {
  if (find_fields(broken_answer, {}, max_depth + 1).too_deep)
    return fmt::format("the worker's answer nests deeper than mailroom.limits.json-depth ({})",
                       max_depth);
  return "the worker's answer is not JSON; look for NaN, or bad UTF-8";
}

using namespace std::chrono_literals;

// How long a new process may take to read its first message, before the timeout starts.
constexpr auto time_to_start = 5s;
constexpr auto hint_after = 30s;
constexpr std::size_t longest_logged = 2000;

bool at_once() {
  return true;
}

} // namespace

stream_process::stream_process(const assignment& terms)
    : terms_{terms}, child_{terms.program, terms.environment.with({})} {}

answer stream_process::ask(const message& received, int attempt, const give_up& stop) {
  const auto line = json_line(received, attempt);
  std::unique_lock lock{mutex_};
  if (ended_ || doomed_)
    return {answer::kind::untaken};
  const auto asked_at = steady_now();
  question asked{as_utf8(received.id()), written_ + input_.size() - input_sent_,
                 asked_at + terms_.timeout};
  if (held_.empty())
    last_errors_.clear();
  held_.push_back(&asked);
  input_ += line;
  write_input();

  while (true) {
    if (pumping_)
      changed_.wait_for(lock, duration{stop_check_ms});
    else
      pump(lock, stop_check_ms);
    if (asked.result)
      return std::move(*asked.result);
    if (stop())
      doom(nullptr, "its message was recalled");
    check_time(asked, asked_at);
  }
}

void stream_process::check_time(question& waiting, instant asked_at) {
  const auto now = steady_now();
  if (!answered_ && now < asked_at + time_to_start && !has_read(waiting))
    waiting.deadline = now + terms_.timeout;
  // A later message may only be waiting behind the oldest.
  if (now >= waiting.deadline && held_.front() == &waiting)
    doom(&waiting, "timed out after " + format_duration(terms_.timeout));
  if (!answered_ && now > asked_at + hint_after && !std::exchange(hinted_, true))
    log::warn(fmt::format("{} has yet to answer; it must flush its output after each line",
                          terms_.program.arguments.front()));
}

void stream_process::tend() {
  std::unique_lock lock{mutex_, std::try_to_lock};
  if (lock && held_.empty() && !ended_)
    pump(lock, 0);
}

void stream_process::pump(std::unique_lock<std::mutex>& lock, int wait_ms) {
  std::array<pollfd, 4> watched{
      {{.fd = input_.empty() ? -1 : child_.input.get(), .events = POLLOUT},
       {.fd = child_.output.get(), .events = POLLIN},
       {.fd = child_.errors.get(), .events = POLLIN},
       {.fd = child_.end_notice.get(), .events = POLLIN}}};
  pumping_ = true;
  lock.unlock();
  const int ready = ::poll(watched.data(), watched.size(), wait_ms);
  lock.lock();
  pumping_ = false;
  changed_.notify_all();

  if (watched[0].revents != 0)
    write_input();
  if (watched[2].revents != 0)
    pass_errors(child_, last_errors_, at_once);
  if (watched[1].revents != 0)
    read_output();
  // With either stream closed it can do no more, but it is given a moment to exit by itself.
  const bool is_cut_off = !child_.output || (watched[0].revents & POLLERR) != 0;
  const bool may_have_ended = watched[3].revents != 0 || (ready == 0 && !child_.end_notice);
  if (doomed_)
    finish(at_once);
  else if (is_cut_off || (may_have_ended && child_.has_ended()))
    finish([until = steady_now() + kill_after] { return steady_now() > until; });
}

void stream_process::write_input() {
  const auto size =
      ::write(child_.input.get(), input_.data() + input_sent_, input_.size() - input_sent_);
  if (size <= 0)
    return;
  written_ += static_cast<std::uint64_t>(size);
  input_sent_ += static_cast<std::size_t>(size);
  if (input_sent_ > input_.size() / 2)
    input_.erase(0, std::exchange(input_sent_, 0));
}

/// False if there was nothing.
bool stream_process::read_output() {
  std::array<char, 1 << 16> chunk;
  const auto size = ::read(child_.output.get(), chunk.data(), chunk.size());
  if (size == 0)
    child_.output.close();
  if (size <= 0)
    return false;

  std::string_view rest{chunk.data(), static_cast<std::size_t>(size)};
  for (auto end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
    if (output_.empty())
      take_line(rest.substr(0, end));
    else
      take_line(std::exchange(output_, {}).append(rest.substr(0, end)));
    rest.remove_prefix(end + 1);
  }
  output_ += rest;
  // JSON may spell a byte with six.
  if (output_.size() > 6 * terms_.payload_limit + chunk.size()) {
    output_ = {};
    doom(held_.empty() ? nullptr : held_.front(),
         "it wrote a line far over mailroom.limits.payload");
  }
  return true;
}

void stream_process::take_line(std::string_view line) {
  auto read = read_answer(line, terms_.max_depth);
  const auto asked = std::ranges::find_if(held_, [&](const question* each) {
    return read ? each->id == read->id : is_broken_answer(line, each->id, terms_.max_depth + 1);
  });
  if (asked == held_.end()) {
    // It may only be a log line that looks like an answer, so nothing is held against a message.
    if (read && !held_.empty() && !std::exchange(told_of_wrong_id_, true))
      log::warn(fmt::format("{} answered for the id '{}', but '{}' awaits an answer; it must "
                            "answer each line once, with that line's id",
                            terms_.program.arguments.front(), printable(read->id, longest_logged),
                            printable(held_.front()->id)));
    return log_stray(line);
  }
  log_stray(read ? line.substr(0, read->starts_at) : line);
  // It has been judged, and its process is about to be ended.
  if (*asked == culprit_)
    return;
  (*asked)->result = read ? std::move(read->answer)
                          : answer{answer::kind::retry, fault_in(line, terms_.max_depth)};
  // The next may have been waiting behind this one, so its time starts now.
  if (asked == held_.begin() && held_.size() > 1)
    held_[1]->deadline = steady_now() + terms_.timeout;
  held_.erase(asked);
  answered_ = true;
}

void stream_process::log_stray(std::string_view text) const {
  if (text.find_first_not_of(" \t\r") != std::string_view::npos)
    log::info(fmt::format("{} printed: {}", terms_.program.arguments.front(),
                          printable(text, longest_logged)));
}

bool stream_process::has_read(const question& asked) const {
  int unread = 0;
  ::ioctl(child_.input.get(), FIONREAD, &unread);
  return written_ - static_cast<std::uint64_t>(unread) > asked.starts_at;
}

void stream_process::doom(question* culprit, std::string why) {
  if (doomed_)
    return;
  doomed_ = std::move(why);
  culprit_ = culprit;
}

void stream_process::finish(const give_up& stop) {
  using enum answer::kind;
  ended_ = true;
  if (child_.has_ended()) {
    child_.kill_tree();
    while (child_.output && read_output())
      continue;
  }
  if (!output_.empty())
    take_line(std::exchange(output_, {}));
  // Of several that it held, the oldest is taken to be the one that it was on.
  if (!doomed_ && !held_.empty() && has_read(*held_.front()))
    culprit_ = held_.front();
  for (auto* asked : std::exchange(held_, {}))
    asked->result.emplace().is = has_read(*asked) ? returned : untaken;

  std::string ending;
  try {
    const auto ended =
        execute(child_, {}, stop, any_output, leftovers::killed, std::move(last_errors_));
    if (ended.output.size() <= terms_.payload_limit)
      log_stray(ended.output.text());
    ending =
        doomed_.value_or(ended.stopped ? "it closed its input or output" : ending_of(ended.status));
    last_errors_ = ended.last_errors;
  } catch (const system_failure& cause) {
    ending = cause.what();
  }
  if (culprit_ != nullptr) {
    culprit_->result->is = retry;
    culprit_->result->error = explained(ending, last_errors_);
  }
  if (!dismissed_)
    log::warn(fmt::format("{} has ended: {}", terms_.program.arguments.front(), ending));
}

void stream_process::dismiss() {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [this] { return !pumping_; });
  dismissed_ = true;
  child_.input.close();
}

void stream_process::see_out(const give_up& stop) {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [this] { return !pumping_; });
  if (!ended_)
    finish(stop);
}

} // namespace mailroom::cli
