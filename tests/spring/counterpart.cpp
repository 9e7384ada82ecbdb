// The Spring application's twin in C++. It obeys the commands that peers.sh lists.

#include <mailroom/mailroom.hpp>

#include <fmt/format.h>

#include <atomic>
#include <cstdio>
#include <iostream>
#include <thread>

namespace {

using namespace std::chrono_literals;

struct order {
  std::int64_t id = 0;
  std::string customer;
  std::vector<std::string> items;
};
BOOST_DESCRIBE_STRUCT(order, (), (id, customer, items))

struct quote {
  std::int64_t order = 0;
  double price = 0;
  std::string by;
};
BOOST_DESCRIBE_STRUCT(quote, (), (order, price, by))

constexpr std::int64_t customers = 50;

std::atomic<bool> holding = false;

order order_of(std::int64_t id) {
  return {id, fmt::format("zoë-{}", id % customers), {"tea", "crème \"brûlée\""}};
}

void handle(const order& placed, mailroom::delivery& current) {
  if (holding) {
    fmt::print("holding {}\n", placed.id);
    holding.wait(true);
  }
  std::this_thread::sleep_for(5ms); // Long enough that a member which leaves has work left.
  const auto& received = current.message();
  fmt::print("handled {} {} customer={} items={} key={} origin={}\n", received.destination(),
             placed.id, placed.customer, fmt::join(placed.items, "+"), received.key(),
             received.header("origin").value_or(""));
}

quote price(const order& asked) {
  return {asked.id, static_cast<double>(asked.items.size()) * 1.25, "mailroom"};
}

template <class T>
T next() {
  T word{};
  std::cin >> word;
  return word;
}

void send(mailroom::app& app, const std::string& destination) {
  const auto first = next<std::int64_t>();
  const auto last = next<std::int64_t>();
  std::vector<mailroom::outgoing<order>> orders;
  for (auto id = first; id <= last; ++id) {
    const auto placed = order_of(id);
    orders.push_back({placed, {.key = placed.customer, .headers = {{"origin", "mailroom"}}}});
  }
  app.send_batch(destination, orders);
}

void obey(mailroom::app& app, const std::string& command) {
  if (command == "hold") {
    holding = true;
    return;
  }
  const auto destination = next<std::string>();
  if (command == "send") {
    send(app, destination);
  } else if (command == "listen") {
    app.listen(destination, handle);
  } else if (command == "answer") {
    app.listen(destination, price);
  } else if (command == "request") {
    const auto reply = app.request<quote>(destination, order_of(next<std::int64_t>()));
    fmt::print("quoted {} {} by {}\n", reply.order, reply.price, reply.by);
  } else {
    throw std::runtime_error{"unknown command " + command};
  }
}

} // namespace

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  mailroom::app app{argc, argv};
  app.start();
  for (std::string command; std::cin >> command;) {
    obey(app, command);
    fmt::print("done\n");
  }
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
