#include "transport/catalog.hpp"

#include <mailroom/backoff.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace mailroom::amqp {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view catalog_queue = "mailroom.catalog";

} // namespace

catalog::catalog(client& broker) : broker_{broker} {
  if (!unless_refused(AMQP_NOT_FOUND, [this] { take_turn(); })) {
    // A quorum queue has no exclusive consumers.
    broker_.declare_queue(catalog_queue, std::array{text_field("x-queue-type", "classic")});
    take_turn();
  }
  read();
}

void catalog::take_turn() {
  constexpr backoff pauses{.first = 2ms, .most = 30ms};
  for (int tries = 1;; ++tries) {
    reading_ = broker_.open(client::role::reading);
    if (unless_refused(AMQP_ACCESS_REFUSED, [this] {
          reading_->call(AMQP_BASIC_CONSUME_METHOD,
                         amqp_basic_consume_t{.queue = bytes_of(catalog_queue), .exclusive = 1});
        }))
      return;
    if (steady_now() + 2 * pauses.most > broker_.deadline())
      throw unavailable{fmt::format("another process keeps the RabbitMQ queue {} to itself; let it "
                                    "finish, or end it if it is stuck",
                                    catalog_queue)};
    std::this_thread::sleep_for(pauses.after(tries));
  }
}

void catalog::read() {
  // The answer that the queue is empty can overtake its last deliveries, but the next one cannot.
  for (int in_vain = 0; in_vain < 2;) {
    const auto found = reading_->get(catalog_queue, 1);
    in_vain = found.empty() ? in_vain + 1 : 0;
    for (const auto& next : found) {
      std::istringstream words{std::string{next.leased.body.payload()}};
      char letter = 0;
      std::string destination;
      std::string name;
      if (words >> letter >> destination >> name)
        entries_[{destination, static_cast<kind>(letter), name}].push_back(next.tag);
    }
  }
}

std::set<std::string> catalog::destinations() const {
  std::set<std::string> all;
  for (const auto& [entry, tags] : entries_)
    all.insert(all.end(), std::get<0>(entry));
  return all;
}

std::set<std::string> catalog::names(kind of, const std::string& destination) const {
  std::set<std::string> all;
  for (auto next = entries_.lower_bound({destination, of, ""}); next != entries_.end(); ++next) {
    const auto& [owner, found_kind, name] = next->first;
    if (owner != destination || found_kind != of)
      break;
    all.insert(name);
  }
  return all;
}

bool catalog::has(kind of, const std::string& destination, const std::string& name) const {
  return entries_.contains({destination, of, name});
}

void catalog::add(kind of, const std::string& destination, const std::string& name) {
  if (!entries_.try_emplace({destination, of, name}).second)
    return;
  if (!writing_)
    writing_ = broker_.open(client::role::writing);
  const auto text = fmt::format("{} {} {}", static_cast<char>(of), destination, name);
  writing_->publish({"", std::string{catalog_queue}},
                    message_builder{""}.build({.id = "entry", .payload = text}));
}

void catalog::remove(kind of, const std::string& destination, const std::string& name) {
  if (const auto removed = entries_.extract({destination, of, name}))
    for (const auto tag : removed.mapped())
      reading_->acknowledge(tag);
  reading_->flush();
}

void catalog::commit() {
  if (!writing_)
    return reading_->catch_up();
  // Listeners must be able to start during an alarm, since it is they who end it.
  const auto fates = std::exchange(writing_, nullptr)->confirms(false);
  if (std::ranges::count(fates, fate::taken) != std::ssize(fates))
    throw unavailable{fmt::format("RabbitMQ did not store an entry in the queue {}; check that no "
                                  "policy limits it",
                                  catalog_queue)};
  read();
}

} // namespace mailroom::amqp
