// The store contract, on every store.

#include "state/fleet.hpp"

#include <rapidcheck.h>

namespace mailroom::test {
namespace {

using enum transports::kv_action;
using transports::kv_operation;

struct store_fixture {
  kv_operation put(std::string key, std::optional<std::string> value, duration life = {}) const {
    return store.run({write, space, std::move(key), std::move(value), life});
  }
  kv_operation get(std::string key) const { return store.run({read, space, std::move(key)}); }
  kv_operation add(std::int64_t amount, std::vector<transports::kv_counter> counters) const {
    return store.run(
        {.action = count, .space = space, .counters = std::move(counters), .amount = amount});
  }

  fleet both;
  const std::string space = both.box.orders + "/space";
  const bare_store store{both.with()};
};

TEST_CASE_METHOD(store_fixture, "keys and values of any bytes stay apart", "[contract]") {
  const texts keys{"", "a", "A", "a ", std::string{"a\0b", 3}, "\xff}{*", std::string(5000, 'k')};
  for (const auto& key : keys)
    put(key, key + std::string(key.size() * 20, '\0'));
  store.run({write, space + "2", "a", "other"});
  for (const auto& key : keys)
    CHECK(get(key).found == key + std::string(key.size() * 20, '\0'));
  put("a", std::nullopt);
  CHECK_FALSE(get("a").found);
  CHECK_FALSE(get("A").left);
}

TEST_CASE_METHOD(store_fixture, "a conditional write tells what is in its way", "[contract]") {
  const auto swap = [&](std::optional<std::string> from, std::optional<std::string> to) {
    return store.run({write, space, "k", std::move(to), 1h, true, std::move(from)});
  };
  CHECK_FALSE(swap("", "one").applied);
  CHECK(swap(std::nullopt, "").applied);
  CHECK_FALSE(swap(std::nullopt, "two").applied);
  CHECK(swap("", "one").applied);
  const auto refused = swap("two", std::nullopt);
  CHECK(refused.found == "one");
  CHECK(refused.left > 59min);
  CHECK(std::chrono::abs(refused.now - wall_now()) < 1min);
  CHECK(swap("one", std::nullopt).applied);
  CHECK_FALSE(get("k").found);
}

TEST_CASE_METHOD(store_fixture, "entries expire unless a read renews them", "[contract]") {
  put("kept", "1", 1h);
  put("cut", "1", 1h);
  put("brief", "1", 30ms);
  CHECK(store.run({read, space, "kept", {}, 3h}).left > 2h);
  store.run({read, space, "cut", {}, 30ms});
  eventually("both to expire", [&] { return !get("brief").found && !get("cut").found; });
  CHECK(get("kept").left > 2h);
  store.run({read, space, "brief", {}, 1h});
  CHECK_FALSE(get("brief").found);
}

TEST_CASE_METHOD(store_fixture, "numbers rise, even past an emptied store", "[contract]") {
  const auto number = [&] { return store.run({write, space, "k", "v", {}, false, {}, true}); };
  auto last = number();
  for (int round = 0; round < 20; ++round) {
    const auto before = std::exchange(last, number()).number;
    CHECK(last.number > before);
  }
  eventually("the clock to move", [&] { return put("k", "v").now > last.now; });
  store.clear(space);
  CHECK(number().number > last.number);
}

TEST_CASE_METHOD(store_fixture, "batches of counts agree with a plain sum", "[contract]") {
  rc::detail::TestParams few;
  few.maxSuccess = 15;
  int round = 0;
  const auto property = [&] {
    const auto prefix = std::to_string(++round);
    const std::array<std::int64_t, 3> limits{5, 9, 14};
    std::vector<kv_operation> batch;
    for (const int choice : *rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 56))) {
      auto& next = batch.emplace_back(kv_operation{.action = count, .space = space});
      next.amount = choice / 7 - 2;
      for (std::size_t level = 0; level < 3; ++level)
        if (((choice % 7 + 1) >> level & 1) != 0)
          next.counters.push_back({prefix + "abc"[level], limits[level], 1h});
    }
    store.link->set_deadline(steady_now() + deadline);
    store.link->run(batch);

    std::map<std::string, std::int64_t> sums;
    for (const auto& next : batch) {
      const bool fits = std::ranges::all_of(next.counters, [&](const auto& counter) {
        return sums[counter.key] + next.amount <= counter.limit;
      });
      RC_ASSERT(next.applied == fits);
      for (const auto& counter : next.counters) {
        auto& sum = sums[counter.key];
        sum = fits ? std::max<std::int64_t>(sum + next.amount, 0) : sum;
        RC_ASSERT(counter.used == sum);
      }
    }
  };
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, few);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  INFO(report.str());
  CHECK(result.is<rc::detail::SuccessResult>());
}

TEST_CASE_METHOD(store_fixture, "a window slides, and forgets nothing early", "[contract]") {
  constexpr auto window = 300ms;
  std::vector<std::pair<timestamp, timestamp>> allowed; // Before and after each.
  eventually("three windows' worth", [&] {
    const auto before = wall_now();
    const auto counted = add(1, {{"k", 4, window}});
    if (counted.applied)
      allowed.emplace_back(before, wall_now());
    else
      REQUIRE((counted.counters[0].wait > 0ms && counted.counters[0].wait <= window + 1ms));
    return allowed.size() == 12;
  });
  for (std::size_t index = 4; index < allowed.size(); ++index)
    CHECK(allowed[index].second - allowed[index - 4].first >= window - 1ms);
}

TEST_CASE_METHOD(store_fixture, "a counter is small, and never without an expiry", "[contract]") {
  std::vector<kv_operation> batch(
      1500, {.action = count, .space = space, .counters = {{"k", 1'000'000'000, 1h}}, .amount = 3});
  store.link->run(batch);
  CHECK(batch.back().counters[0].used == 4500);
  const auto stored = get("k");
  CHECK(stored.found->size() <= 40);
  CHECK((stored.left > 59min && stored.left <= 1h));

  // As another program might leave it.
  put("k", "7");
  CHECK(add(1, {{"k", 5, 1h}}).counters[0].used == 1);
  CHECK(get("k").left);
}

TEST_CASE_METHOD(store_fixture, "clear empties one space, of any size", "[contract]") {
  std::vector<kv_operation> batch;
  for (const auto& key : numbered("k", 2500))
    batch.push_back({write, space, key, "v"});
  store.link->run(batch);
  store.run({write, space + "2", "k1", "other"});
  store.clear(space);
  for (auto& next : batch)
    next = {read, space, next.key};
  store.link->run(batch);
  CHECK(std::ranges::none_of(batch, [](const auto& next) { return next.found.has_value(); }));
  CHECK(store.run({read, space + "2", "k1"}).found == "other");
}

TEST_CASE_METHOD(store_fixture, "racing links lose no count and no push", "[contract]") {
  recorder<> heard;
  recorder<> begun;
  const auto listener = store.transport->kv()->listen_to_pushes(
      {[&](auto, std::string_view payload) { heard.add(std::string{payload}); },
       [&](std::string_view name) { begun.add(std::string{name}); }, [] {}});
  listener->add(space);
  begun.wait_for(space);

  store.run({.action = push, .space = space + "2", .push = "another space's"});
  store.run({write, space, "k", "v", {}, true, "not this", false, false, "not applied"});
  std::atomic<int> allowed = 0;
  in_parallel(4, [&](int thread) {
    const bare_store own{both.with()};
    for (int index = 0; index < 25; ++index) {
      own.run({.action = push, .space = space, .push = "p" + std::to_string(thread * 25 + index)});
      kv_operation counting{.action = count, .space = space, .amount = 1};
      counting.counters = {{"x", 60, 1h}, {"y", 99, 1h}};
      if (thread % 2 == 0)
        std::ranges::reverse(counting.counters);
      allowed += own.run(counting).applied ? 1 : 0;
    }
  });
  CHECK(allowed == 60);
  CHECK(sorted(heard.wait_for_count(100)) == sorted(numbered("p", 100)));
  CHECK(begun.items().size() == 1);
}

TEST_CASE("a table in memory drops what has expired, and stays within its bound", "[once]") {
  transports::kv_table table{3};
  const auto now = wall_now();
  const auto has = [&](const std::string& key) {
    kv_operation look{read, "s", key};
    table.run(look, now); // Before any of them has expired.
    return look.found.has_value();
  };
  for (int index = 1; index <= 4; ++index) {
    kv_operation added{write, "s", std::to_string(index), "v", index * 1s};
    table.run(added, now);
  }
  CHECK((!has("1") && has("2")));
  CHECK(table.drop_expired(now + 3s, 1));
  CHECK_FALSE(table.drop_expired(now + 3s, 1));
  CHECK((!has("2") && !has("3") && has("4")));
}

TEST_CASE_METHOD(fleet, "expired rows leave the table", "[sql]") {
  const auto rows = [&] {
    return b.transaction([](transaction& tx) {
      return tx
          .query("SELECT id FROM mailroom_kv WHERE expires_at > 0 AND expires_at < ?",
                 (wall_now() + 1s).time_since_epoch().count())
          .size();
    });
  };
  const auto values = a.cache<int>("brief");
  for (int key = 0; key < 20; ++key)
    values.put(key, key, 500ms);
  eventually("the rows to go", [&] { return rows() == 0; });
  values.put("lasting", 1);
  CHECK(values.find("lasting") == 1);
}

TEST_CASE_METHOD(fleet, "no call waits on its own transaction", "[sql]") {
  const auto values = a.cache<int>("values");
  const auto limiter = a.rate_limiter("calls", {.rate = "5/1m"});
  auto held = a.lock("job").try_acquire();
  a.transaction([&](transaction&) {
    CHECK(values.get("k", [] { return 7; }) == 7);
    if (scheme() == "sqlite")
      CHECK_THROWS_WITH(limiter.check("k"), Contains("before or after the transaction"));
    else
      CHECK(limiter.check("k"));
    held.reset();
  });
  CHECK(b.lock("job").try_acquire(20s));
}

TEST_CASE_METHOD(fleet, "a lock dropped in a transaction is free once its app has gone", "[sql]") {
  {
    app brief{with()};
    auto held = brief.lock("job").try_acquire();
    brief.transaction([&](transaction&) { held.reset(); });
  }
  CHECK_FALSE(b.lock("job").owner());
}

TEST_CASE_METHOD(store_fixture, "a batch that InnoDB calls a deadlock is counted once", "[sql]") {
  if (both.scheme() != "mysql")
    return;
  const auto count_both = [&] { return add(1, {{"x", 9, 1h}, {"y", 9, 1h}}); };
  count_both();
  const auto ids = both.a.transaction([&](transaction& tx) {
    return tx.query("SELECT id FROM mailroom_kv WHERE entries LIKE ? ORDER BY id",
                    "%" + space + " %");
  });
  REQUIRE(ids.size() == 2);
  const auto lock_row = [&](transaction& tx, std::size_t index, const std::string& how = "") {
    return tx.query("SELECT id FROM mailroom_kv WHERE id = ? FOR UPDATE" + how,
                    ids[index].get<std::int64_t>(0));
  };

  std::future<kv_operation> counted;
  both.a.transaction([&](transaction& tx) {
    // The transaction that has changed less is the one that InnoDB ends.
    for (int id = -50; id < 0; ++id)
      tx.execute("INSERT INTO mailroom_kv (id, expires_at, entries) VALUES (?, 0, '')", id);
    lock_row(tx, 1);
    counted = std::async(std::launch::async, count_both);
    eventually("the batch to lock its first row", [&] {
      return both.b.transaction(
          [&](transaction& look) { return lock_row(look, 0, " SKIP LOCKED").empty(); });
    });
    lock_row(tx, 0);
    tx.execute("DELETE FROM mailroom_kv WHERE id < 0");
  });
  CHECK(counted.get().counters[0].used == 2);
}

} // namespace
} // namespace mailroom::test
