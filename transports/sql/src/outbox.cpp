#include "outbox.hpp"

#include "schema.hpp"

#include <mailroom/detail/damage.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::sql::outbox {
namespace {

constexpr std::int64_t rows_a_batch = 4096;
constexpr std::int64_t bytes_a_batch = 4 << 20;

// With `=`, a planner may walk the primary key instead, past every other destination's backlog.
#define OF_DESTINATION "FROM mailroom_outbox WHERE destination BETWEEN ? AND ? "

/// False while another holds the lease.
bool take_lease(session& link, std::string_view destination, std::int64_t holder, duration lease) {
  std::optional<bool> free;
  while (!free) {
    link.run("SELECT holder, held_until, " SCHEMA_VERSION
             " FROM mailroom_outbox_leases WHERE name = ?{for_update}",
             {destination}, [&, now = link.now()](const row& found) {
               require_version(found.integer(2));
               free = found.integer(0) == holder || found.integer(1) <= now;
             });
    if (!free)
      link.run("INSERT INTO mailroom_outbox_leases (name) VALUES (?){if_name_free}", {destination});
  }
  if (*free)
    link.run("UPDATE mailroom_outbox_leases SET holder = ?, held_until = ? WHERE name = ?",
             {holder, link.now() + lease.count(), destination});
  return *free;
}

/// How many of the first rows make a batch.
std::int64_t batch_size(session& link, std::string_view destination) {
  std::int64_t rows = 0;
  std::int64_t bytes = 0;
  link.run("SELECT LENGTH(payload) + LENGTH(headers) " OF_DESTINATION
           "ORDER BY destination, id LIMIT ?",
           {destination, destination, rows_a_batch}, [&](const row& found) {
             rows += bytes < bytes_a_batch ? 1 : 0;
             bytes += found.integer(0);
           });
  return rows;
}

message unpack_row(const row& found, message_builder& copies) {
  const auto bytes = found.bytes(2);
  auto rest = bytes;
  if (const auto ours = record::take(rest); ours && rest.empty() && found.integer(1) == 1)
    return copies.copy(*ours);
  header_map headers;
  detail::mark_damaged(headers,
                       fmt::format("outbox row {} is marked as packed, and holds no record "
                                   "that this release reads; the payload is its bytes",
                                   found.integer(0)));
  return copies.build(
      {.id = fmt::format("outbox-{}", found.integer(0)), .payload = bytes, .headers = &headers});
}

} // namespace

std::vector<value> rows_of(const transports::publication& sends) {
  std::vector<value> rows;
  rows.reserve(sends.messages.size() * insert.arity);
  for (const auto& next : sends.messages)
    rows.insert(rows.end(), {sends.destination, 1, blob{next.packed()}});
  return rows;
}

std::vector<transports::refusal> stash(session& link,
                                       std::span<const transports::publication* const> batch) {
  std::vector<transports::refusal> refused;
  std::vector<value> accepted;
  for (std::size_t outer = 0; outer < batch.size(); ++outer) {
    const auto rows = rows_of(*batch[outer]);
    for (std::size_t inner = 0; inner < batch[outer]->messages.size(); ++inner) {
      const auto one = std::span{rows}.subspan(inner * insert.arity, insert.arity);
      if (auto why = link.refuses_size(batch[outer]->messages[inner].packed().size()))
        refused.push_back({outer, inner, std::move(*why)});
      else
        accepted.insert(accepted.end(), one.begin(), one.end());
    }
  }
  link.run_each(insert, accepted);
  return refused;
}

bool holds_any(session& link, std::span<const transports::publication* const> batch) {
  std::vector<value> names;
  for (const auto* next : batch)
    names.insert(names.end(), {next->destination, next->destination});
  bool found = false;
  link.run_each("SELECT id " OF_DESTINATION "ORDER BY destination, id LIMIT 1", names,
                [&](const row&) { found = true; });
  return found;
}

std::vector<std::string> destinations(session& link) {
  // One probe of the index for each name, where DISTINCT would read every row.
  std::vector<std::string> names;
  for (std::size_t known = 0; known == names.size(); ++known) {
    const auto after = names.empty() ? std::string{} : names.back();
    link.run("SELECT destination FROM mailroom_outbox WHERE destination > ? "
             "ORDER BY destination LIMIT 1",
             {after}, [&](const row& found) { names.emplace_back(found.bytes(0)); });
  }
  return names;
}

std::vector<transports::outbox_row> claim(session& link, const std::string& destination,
                                          std::int64_t holder, duration lease) {
  std::vector<transports::outbox_row> rows;
  link.begin(access::write);
  if (take_lease(link, destination, holder, lease)) {
    message_builder copies{destination};
    // Rows are found by being there, and not by a cursor, since ids commit out of order.
    link.run("SELECT id, packed, payload, message_id, message_key, headers " OF_DESTINATION
             "ORDER BY destination, id LIMIT ?",
             {destination, destination, batch_size(link, destination)}, [&](const row& found) {
               auto& added = rows.emplace_back(transports::outbox_row{found.integer(0)});
               if (found.integer(1) != 0)
                 added.packed = unpack_row(found, copies);
               else
                 added = {added.id,
                          {},
                          std::string{found.bytes(3)},
                          std::string{found.bytes(4)},
                          std::string{found.bytes(5)},
                          std::string{found.bytes(2)}};
             });
  }
  if (rows.empty())
    link.rollback();
  else
    link.commit();
  return rows;
}

void finish(session& link, const std::string& destination, std::int64_t holder,
            std::span<const std::int64_t> sent) {
  link.begin(access::write);
  link.run("UPDATE mailroom_outbox_leases SET held_until = 0 WHERE name = ? AND holder = ?",
           {destination, holder});
  link.run("DELETE FROM mailroom_outbox WHERE id {in_list}", {any_of{sent}});
  link.commit();
}

outbox_status inspect(session& link) {
  outbox_status figures;
  link.begin(access::read);
  link.run("SELECT COUNT(*) FROM mailroom_outbox", {},
           [&](const row& found) { figures.depth = found.integer(0); });
  link.run("SELECT created_at FROM mailroom_outbox ORDER BY id LIMIT 1", {},
           [&, now = link.now()](const row& found) {
             figures.oldest = duration{std::max<std::int64_t>(now - found.integer(0), 0)};
           });
  link.commit();
  return figures;
}

} // namespace mailroom::sql::outbox
