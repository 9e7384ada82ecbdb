// A shop in three roles, each run as any number of processes:
//
//   echo "1 teapot DE" | orders checkout
//   orders shipping
//   orders invoicing --set orders.vat.DE=19
//
// They meet in ./mailroom.db, or wherever --url points. scripts/demo takes them through a bad day.

#include <mailroom/mailroom.hpp>

#include <chrono>
#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <syncstream>
#include <thread>

using namespace std::chrono_literals;

// Describing a struct is all it takes to send it as JSON.
struct order {
  std::int64_t id = 0;
  std::string item;
  std::string country;
};
BOOST_DESCRIBE_STRUCT(order, (), (id, item, country))

// Handlers run on several threads, so each line is written whole.
void report(const order& about, const std::string& news) {
  std::osyncstream{std::cout} << "order " << about.id << ": " << news << '\n' << std::flush;
}

int checkout(mailroom::app& app) {
  order placed;
  while (!(std::cin >> std::ws).eof()) {
    if (!(std::cin >> placed.id >> placed.item >> placed.country))
      throw std::runtime_error{"an order is a line such as: 1 teapot DE"};
    // When send returns the order is safe, even if no worker has ever run.
    app.send("orders.placed", placed, {.key = std::to_string(placed.id)});
    report(placed, "placed, a " + placed.item + " for " + placed.country);
  }
  return 0;
}

// Stands in for a warehouse and a carrier: pianos are slow, and lamps are unlucky.
void ship(const order& placed, const mailroom::delivery& delivery) {
  if (placed.item == "piano") {
    report(placed, "packing, which takes a while");
    std::this_thread::sleep_for(3s);
  }
  if (placed.item == "lamp" && delivery.attempt() == 1) {
    report(placed, "the carrier is busy");
    throw std::runtime_error{"the carrier is busy"}; // A throw means "try again later".
  }
  report(placed, "shipped on attempt " + std::to_string(delivery.attempt()));
}

// The processes of one group share its orders.
int shipping(mailroom::app& app) {
  app.listen("orders.placed", {.group = "shipping", .concurrency = 4}, ship);
  return app.run(); // Until SIGTERM or Ctrl-C.
}

// Another group gets every order too, and succeeds or fails on its own.
int invoicing(mailroom::app& app) {
  app.listen("orders.placed", {.group = "invoicing"}, [&app](const order& placed) {
    const auto vat = app.settings().find("orders.vat." + placed.country);
    if (!vat) // No retry would help, so the order goes straight to the dead letters.
      throw mailroom::reject{"no VAT rate for " + placed.country};
    report(placed, "invoiced with " + *vat + "% VAT");
  });
  return app.run();
}

int main(int argc, char** argv) try {
  mailroom::app app{argc, argv};
  const std::string_view role = argc > 1 ? argv[1] : "";
  if (role == "checkout")
    return checkout(app);
  if (role == "shipping")
    return shipping(app);
  if (role == "invoicing")
    return invoicing(app);
  std::cerr << "usage: orders checkout|shipping|invoicing [--url URL] [--set NAME=VALUE]...\n";
  return 2;
} catch (const std::exception& error) {
  std::cerr << "orders: " << error.what() << '\n';
  return 1;
}
