#pragma once

#include <mailroom/database.hpp>
#include <mailroom/sql/database.hpp>

namespace mailroom::sql::outbox {

inline constexpr statement insert =
    "INSERT INTO mailroom_outbox (destination, packed, payload) VALUES (?, ?, ?)";

/// The parameters of `insert`, a set for each message.
std::vector<value> rows_of(const transports::publication& sends);

// In the transaction that is open.
std::vector<transports::refusal> stash(session& link,
                                       std::span<const transports::publication* const> batch);
bool holds_any(session& link, std::span<const transports::publication* const> batch);

// In transactions of their own, as database_link describes them.
std::vector<std::string> destinations(session& link);
std::vector<transports::outbox_row> claim(session& link, const std::string& destination,
                                          std::int64_t holder, duration lease);
void finish(session& link, const std::string& destination, std::int64_t holder,
            std::span<const std::int64_t> sent);
outbox_status inspect(session& link);

} // namespace mailroom::sql::outbox
