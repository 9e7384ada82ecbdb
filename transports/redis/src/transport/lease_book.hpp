#pragma once

#include "transport/entry.hpp"

#include <mailroom/transport.hpp>

#include <mutex>
#include <unordered_map>

namespace mailroom::redis {

/// What an exchange has to say of one lease.
struct lease_report {
  std::int64_t lease = 0;
  bool renews = false;
  std::vector<const transports::settlement*> settled{}; // By rising item.
};

/// The entry ids behind the receipts that this process holds. Whether a lease is still good, only
/// the server knows. Any thread may use it.
class lease_book {
public:
  lease_book();

  /// One that no process has used before.
  std::int64_t new_lease();
  void open(std::int64_t lease, std::vector<entry_id> items);

  /// Sorts settlements and renewals by lease, and leaves out those that are void already.
  std::vector<lease_report> reports(const transports::exchange_request& asked);
  /// Adds the arguments that leases.lua takes.
  void spell_out(const lease_report& report, request& to);
  /// Once the server has the report.
  void confirm(const lease_report& report);
  void close(std::int64_t lease);
  /// The renewals and trials among these that this process no longer holds.
  std::vector<transports::receipt> void_among(const transports::exchange_request& asked);

  /// Forgets the leases of a holder that has gone without a word.
  void close_unused(duration longer_than);

private:
  struct held_lease {
    std::vector<entry_id> items;
    std::vector<bool> settled;
    std::size_t unsettled = 0;
    instant used_at;
  };

  bool holds(const transports::receipt& receipt) const;

  std::mutex mutex_;
  std::int64_t last_lease_;
  std::unordered_map<std::int64_t, held_lease> leases_;
};

} // namespace mailroom::redis
