#include "client/sentinels.hpp"

#include "client/request.hpp"
#include "client/rest.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace mailroom::redis {
namespace {

using namespace std::chrono_literals;

constexpr auto asking_interval = 250ms;
constexpr auto patience = 3s;
// The leader sees a promotion within a second, and tells its peers every two.
constexpr auto news_time = 3500ms;

bool is_alive(const reply& replica) {
  for (std::size_t index = 0; index + 1 < replica.items.size(); index += 2)
    if (replica[index].text == "flags")
      return replica[index + 1].text.find("s_down") == std::string_view::npos;
  return true;
}

} // namespace

sentinels::primary sentinels::find(const std::stop_token& stop, instant deadline) {
  ask_any(stop, deadline);
  const std::lock_guard lock{mutex_};
  if (!watcher_.joinable())
    watcher_ = std::jthread{[this](const std::stop_token& own) { watch(own); }};
  return {primary_, deposed_.get_token()};
}

std::unique_ptr<link> sentinels::ask_any(const std::stop_token& stop, instant deadline) {
  std::unique_ptr<link> sentinel;
  hosts_.try_each(deadline, [&](const address& host, instant share) {
    sentinel = dial_.open_sentinel(host, stop, share);
    ask(*sentinel, share);
  });
  return sentinel;
}

void sentinels::ask(link& sentinel, instant deadline) {
  const auto name = *dial_.sentinel_primary();
  sentinel.queue({"SENTINEL", "REPLICAS", name}, deadline);
  sentinel.queue({"SENTINEL", "CKQUORUM", name}, deadline);
  sentinel.queue({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", name}, deadline);
  const auto answers = sentinel.receive(3, deadline);
  const auto& replicas = answers.each[0].items;
  const auto& named = answers.each[2];
  if (named.code() == "NOAUTH")
    throw needs_repair{fmt::format("{} asks for a password; add sentinel-password or "
                                   "sentinel-password-file to the URL",
                                   sentinel.name())};
  if (checked(named, sentinel.name()).is_nil())
    throw needs_repair{fmt::format("{} watches no primary called '{}'; set the option sentinel to "
                                   "the name in its `sentinel monitor` line",
                                   sentinel.name(), name)};
  checked(answers.each[0], sentinel.name());

  const address found{std::string{named[0].text}, to_number<std::uint16_t>(named[1].text)};
  const std::lock_guard lock{mutex_};
  if (std::exchange(primary_, found) != found) {
    std::exchange(deposed_, {}).request_stop();
    replicas_ = 0;
    in_doubt_until_ = {};
  }
  // Cut off from its peers, a Sentinel cannot tell a dead replica from one that they promote.
  const bool cut_off = answers.each[1].code() == "NOQUORUM";
  heirs_ =
      static_cast<int>(cut_off ? std::ssize(replicas) : std::ranges::count_if(replicas, is_alive));
}

instant sentinels::in_doubt_until(const address& primary, int replicas) {
  const std::lock_guard lock{mutex_};
  if (primary == primary_ && replicas < std::exchange(replicas_, replicas))
    in_doubt_until_ = steady_now() + news_time;
  return in_doubt_until_;
}

void sentinels::watch(const std::stop_token& stop) {
  std::unique_ptr<link> sentinel;
  while (rest(stop, asking_interval)) {
    try {
      if (sentinel)
        ask(*sentinel, steady_now() + patience / 3);
      else
        sentinel = ask_any(stop, steady_now() + patience);
    } catch (const std::exception&) {
      // The primary may be well. The next connection that needs a Sentinel reports the cause.
      sentinel.reset();
    }
  }
}

} // namespace mailroom::redis
