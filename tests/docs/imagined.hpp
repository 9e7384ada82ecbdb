#pragma once

// The made-up types and functions that the examples in README.md and docs/ use. Those examples are
// compiled and never linked, so a declaration is enough.

#include <mailroom/mailroom.hpp>

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

struct order {
  std::int64_t id = 0;
  std::string customer;
};
BOOST_DESCRIBE_STRUCT(order, (), (id, customer))

struct carrier_busy : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void ship(const order& placed);
bool is_known(const std::string& customer);
bool shop_is_open();
bool add_to_index(const order& placed);
void render(std::string_view scene, const std::stop_token& stop);
void post_later(std::string_view body, mailroom::deferred token);
std::vector<order> todays_orders();
std::string current_trace();
std::string charge_card(const order& placed, std::string_view idempotency_key);
void send_receipt(const order& placed, const std::string& charge);
void save_with_own_code(pg_conn* connection, const order& placed);
pg_conn* begin_own_transaction();
void commit_own_transaction(pg_conn* connection);
