#pragma once

#include "transport/lease_book.hpp"
#include "transport/registry.hpp"

namespace mailroom::redis {

/// Settles, renews and fetches for one connection.
class exchanger {
public:
  /// Hears of an error that concerns one destination. The others are served all the same.
  using trouble_handler = std::function<void(const std::string& destination, const reply& error)>;

  exchanger(client& server, const layout& names, lease_book& book, trouble_handler on_trouble)
      : server_{server}, names_{names}, book_{book}, on_trouble_{std::move(on_trouble)} {}

  std::vector<transports::exchange_reply>
  exchange(std::span<const transports::exchange_request* const> batch);

private:
  struct turn;

  /// What sizes the next direct read of a destination, which Redis can bound only in entries.
  struct read_hint {
    std::size_t safe_count = 256;
    std::size_t mean_size = 1;
  };

  void run(std::span<turn> turns);
  void plan(turn& next, std::vector<request>& requests);
  request report(const turn& next, std::span<const lease_report> reports);
  void add_fetch(turn& next, request& to);
  void accept(turn& done, std::span<const replies> answers);
  void accept_tracked(turn& done, const reply& entries, const reply& histories);
  void accept_direct(turn& done, const reply& entries, const reply& specials);

  client& server_;
  const layout& names_;
  lease_book& book_;
  trouble_handler on_trouble_;
  std::map<std::string, read_hint> hints_;
  instant full_until_{};
};

} // namespace mailroom::redis
