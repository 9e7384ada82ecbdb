// Faults that too few schedules reach for the usual seeds to guard against them.

#include "messaging/ledger.hpp"

#include <catch2/catch.hpp>

namespace {

using namespace std::chrono_literals;
using namespace mailroom;
using namespace mailroom::detail;
using transports::outcome;

/// A listener with no actors, whose one worker has begun a batch of two.
struct begun_batch {
  begun_batch() {
    message_builder builder{"jobs"};
    transports::exchange_reply fetched;
    fetched.messages.push_back({builder.build({.id = "a"}), {1, 0}, {}});
    fetched.messages.push_back({builder.build({.id = "b"}), {1, 1}, {}});
    book.add(fetched, now);
    next_call();
  }

  void next_call() { work->next(0, batch, true, now); }
  void time_out() { book.check_clocks(now += 2min); }

  std::vector<transports::settlement> report() {
    transports::exchange_request request;
    book.report(request, now);
    return request.settle;
  }

  std::shared_ptr<dispatcher> work =
      std::make_shared<dispatcher>(listener_terms{"jobs",
                                                  {.group = "g", .timeout = 1min},
                                                  2,
                                                  settings{{"mailroom.messaging.lease", "1h"}},
                                                  {}});
  ledger book{work};
  instant now = steady_now();
  std::vector<job*> batch;
};

} // namespace

TEST_CASE_METHOD(begun_batch, "a batch gives up for all, though one has a stop token of its own") {
  const auto index = GENERATE(0, 1);
  auto* const deferred = batch.at(index);
  work->defer(*deferred);
  const auto own = work->stop_token({&deferred, 1});
  const auto shared = work->stop_token(batch);
  time_out();
  CHECK(own.stop_requested());
  CHECK(shared.stop_requested());
  next_call();
  CHECK(report().empty());
  CHECK(batch.size() == 1);
}

TEST_CASE_METHOD(begun_batch, "a message that runs again is not done by its earlier token") {
  auto* const first = batch.front();
  work->defer(*first);
  work->end_deferral(*first, std::nullopt);
  work->fail_call(batch, {setback::kind::retried, "it broke"});
  next_call();
  REQUIRE(batch == std::vector{first});
  work->stop_token(batch);
  time_out();
  next_call();
  CHECK(report().at(0).outcome == outcome::retry);
}

TEST_CASE_METHOD(begun_batch, "a batch's timeout spares a message whose token has said done") {
  work->defer(*batch.front());
  work->end_deferral(*batch.front(), std::nullopt);
  work->stop_token(batch);
  time_out();
  next_call();
  const auto settled = report();
  REQUIRE(settled.size() == 1);
  CHECK(settled.front().outcome == outcome::done);
}

TEST_CASE_METHOD(begun_batch, "a renewal that was never answered extends no lease") {
  const auto until = batch.front()->lease_until.load();
  book.renew_soon();
  report();
  book.forget_report();
  report();
  book.confirm_report({batch.back()->leased.receipt}, now + 1min);
  CHECK((batch.front()->lease_until.load() == until));
}
