// A warehouse as one actor. It owns the counts, so it needs no lock, and it never blocks.

#include <mailroom/caf.hpp>

#include <iostream>
#include <map>

struct reservation {
  std::string item;
  int count;
};
BOOST_DESCRIBE_STRUCT(reservation, (), (item, count))
MAILROOM_ACTOR_MESSAGE(reservation)

struct level {
  std::string item;
  int left;
};
BOOST_DESCRIBE_STRUCT(level, (), (item, left))
MAILROOM_ACTOR_MESSAGE(level)

using warehouse = caf::typed_actor<caf::replies_to<reservation>::with<level>>;

struct shelves {
  std::map<std::string, int> counts{{"tea", 10}, {"cake", 3}};
};

constexpr int reorder_below = 3;

warehouse::behavior_type make_warehouse(warehouse::stateful_pointer<shelves> self,
                                        mailroom::app* app) {
  return {[self, app](const reservation& asked) -> caf::result<level> {
    const auto shelf = self->state.counts.find(asked.item);
    if (shelf == self->state.counts.end() || asked.count < 1 || shelf->second < asked.count)
      return mailroom::rejected("cannot reserve " + std::to_string(asked.count) + " of " +
                                asked.item);
    const level now{asked.item, shelf->second -= asked.count};
    if (now.left >= reorder_below)
      return now;

    // The reservation is acknowledged only once the warning is durable.
    auto response = self->make_response_promise<level>();
    mailroom::send(self, *app, "stock.low", now)
        .then([response, now](const std::string&) mutable { response.deliver(now); },
              [response, self, asked](caf::error& cause) mutable {
                self->state.counts[asked.item] += asked.count;
                response.deliver(cause);
              });
    return response;
  }};
}

int main(int argc, char** argv) try {
  mailroom::app app{argc, argv};
  mailroom::listen(app, "stock.reserve", {.concurrency = 8}, "warehouse", make_warehouse, &app);
  return app.run();
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}
