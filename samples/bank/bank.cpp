// A bank that books each transfer exactly once, however often it is sent or delivered:
//
//   bank open                          100 accounts, with 1,000,000 cents each
//   echo "t-1 7 42 250" | bank teller  250 cents from account 7 to account 42
//   bank ledger                        any number of these
//   bank balances
//
// The accounts are in mailroom.db.url, and the broker is wherever --url points. samples/bank/story
// takes them through duplicates and crashes.

#include <mailroom/mailroom.hpp>

#include <cstdint>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <syncstream>
#include <vector>

struct transfer {
  std::string reference;
  int from = 0;
  int to = 0;
  std::int64_t cents = 0;
};
BOOST_DESCRIBE_STRUCT(transfer, (), (reference, from, to, cents))

int open_accounts(mailroom::app& app) {
  app.transaction([](mailroom::transaction& tx) {
    tx.execute("CREATE TABLE accounts (id INTEGER PRIMARY KEY, cents BIGINT NOT NULL)");
    for (int account = 1; account <= 100; ++account)
      tx.execute("INSERT INTO accounts (id, cents) VALUES (?, ?)", account, 1'000'000);
  });
  return 0;
}

int teller(mailroom::app& app) {
  std::vector<mailroom::outgoing<transfer>> transfers;
  for (transfer asked; !(std::cin >> std::ws).eof();) {
    if (!(std::cin >> asked.reference >> asked.from >> asked.to >> asked.cents) || asked.cents <= 0)
      throw std::runtime_error{"a transfer is a line such as: t-1 7 42 250"};
    // With its reference as the id, a transfer that is sent again is known for a duplicate.
    transfers.push_back({asked, {.id = asked.reference}});
  }
  app.send_batch("transfers", transfers);
  return 0;
}

// Both balances, the receipt and the mark that says "done" commit together, or none of them does.
void book(const transfer& asked, mailroom::delivery& delivery) {
  // In order of account, so that two transfers never wait for each other's locks.
  std::map<int, std::int64_t> changes;
  changes[asked.from] -= asked.cents;
  changes[asked.to] += asked.cents;

  auto& tx = delivery.transaction();
  for (const auto& [account, cents] : changes) {
    if (tx.execute("UPDATE accounts SET cents = cents + ? WHERE id = ?", cents, account) == 0)
      throw mailroom::reject{"there is no account " + std::to_string(account)}; // Rolls back.
  }
  tx.send("receipts", asked);
  // Output is no part of the transaction, so after a crash this line may appear again.
  std::osyncstream{std::cout} << "booking " << asked.reference << '\n' << std::flush;
}

int ledger(mailroom::app& app) {
  app.listen("transfers",
             {.group = "ledger",
              .concurrency = 4,
              .deduplicate = true,
              .retry = {.max_attempts = mailroom::unlimited}},
             book);
  return app.run(); // Until SIGTERM or Ctrl-C.
}

int balances(mailroom::app& app) {
  app.transaction([](mailroom::transaction& tx) {
    for (const auto& row : tx.query("SELECT id, cents FROM accounts ORDER BY id"))
      std::cout << row.get<int>("id") << ' ' << row.get<std::int64_t>("cents") << '\n';
  });
  return 0;
}

int main(int argc, char** argv) try {
  mailroom::app app{argc, argv};
  const std::string_view role = argc > 1 ? argv[1] : "";
  if (role == "open")
    return open_accounts(app);
  if (role == "teller")
    return teller(app);
  if (role == "ledger")
    return ledger(app);
  if (role == "balances")
    return balances(app);
  std::cerr << "usage: bank open|teller|ledger|balances [--url URL] [--set NAME=VALUE]...\n";
  return 2;
} catch (const std::exception& error) {
  std::cerr << "bank: " << error.what() << '\n';
  return 1;
}
