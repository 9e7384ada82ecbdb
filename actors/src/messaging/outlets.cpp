#include "messaging/outlets.hpp"

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

constexpr std::string_view max_backlog = "max-backlog";
constexpr std::string_view compression = "compression";
// A program may make up destinations without end.
constexpr std::size_t most_idle = 4096;

std::string for_all(std::string_view setting) {
  return fmt::format("mailroom.messaging.{}", setting);
}

std::string for_one(std::string_view destination, std::string_view setting) {
  return fmt::format("mailroom.messaging.destinations.{}.{}", destination, setting);
}

bool is_set(const settings& from, std::string_view setting) {
  return from.describe(for_all(setting)).origin != "default" ||
         !from.names_in(for_one("<name>", setting)).empty();
}

} // namespace

outlets::outlets(const settings& from, request_queue& admin)
    : settings_{from}, admin_{admin},
      any_set_{is_set(from, max_backlog) || is_set(from, compression)} {}

std::shared_ptr<const outlet> outlets::find_or_make(const std::string& destination) {
  const std::lock_guard lock{mutex_};
  if (const auto found = made_.find(destination); found != made_.end())
    return found->second;
  if (made_.size() >= sweep_at_) {
    // A gate is also held by each send that it still counts.
    std::erase_if(made_, [](const auto& next) {
      return next.second.use_count() == 1 && next.second->gate.use_count() <= 1;
    });
    sweep_at_ = made_.size() + most_idle;
  }
  return made_.emplace(destination, std::make_shared<outlet>(make(destination))).first->second;
}

outlet outlets::make(const std::string& destination) const {
  outlet made{.compresses = settings_.text(for_one(destination, compression)) == "zstd"};
  const auto own = for_one(destination, max_backlog);
  const auto limit = settings_.integer(own);
  if (limit != int{unlimited} && !holds_dead_letters(destination)) {
    const auto shared = for_all(max_backlog);
    made.gate = std::make_shared<backlog_gate>(
        admin_, destination, settings_.describe(own).origin == shared ? shared : own, limit);
  }
  return made;
}

} // namespace mailroom::detail
