#include "room.hpp"

#include "schema.hpp"

#include <mailroom/error.hpp>

#include <algorithm>
#include <random>

namespace mailroom::sql {
namespace {

/// The row has an id that no entry can have, and has expired, so a crash leaves nothing for long.
void write_and_erase(session& link, std::size_t bytes) {
  std::string filler(bytes, '\0');
  std::minstd_rand noise{std::random_device{}()}; // Which no engine compresses.
  std::ranges::generate(filler, [&] { return static_cast<char>(noise() >> 8); });
  const std::int64_t id = -2 - static_cast<std::int64_t>(noise());
  link.begin(access::write);
  require_version(link);
  link.run("INSERT INTO mailroom_kv (id, expires_at, entries) VALUES (?, 0, ?)",
           {id, blob{filler}});
  link.commit();
  link.begin(access::write);
  link.run("DELETE FROM mailroom_kv WHERE id = ?", {id});
  link.commit();
}

} // namespace

std::vector<transports::refusal> room::publish(session& link, batch sends, writer write) {
  if (sends.empty()) {
    if (const auto bytes = lacking_.load(); bytes > 0)
      write_and_erase(link, bytes);
    lacking_ = 0;
    return {};
  }
  try {
    link.begin(access::write);
    auto refused = write(link, sends);
    link.commit();
    lacking_ = 0;
    return refused;
  } catch (const needs_repair&) {
    std::size_t bytes = 64 << 10; // More than the scraps that a full disk has left.
    for (const auto* next : sends)
      for (const auto& each : next->messages)
        bytes += each.packed().size();
    lacking_ = std::min<std::size_t>(bytes, 512 << 10);
    throw;
  }
}

} // namespace mailroom::sql
