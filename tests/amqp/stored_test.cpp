// What lies in the queues: ours from the first release, other clients', and a lost node's.

#include "amqp/foreigner.hpp"
#include "fixtures/wire.hpp"
#include "servers/nodes.hpp"

namespace mailroom::test {
namespace {

fields text_fields(const header_map& headers) {
  fields all;
  for (const auto& [name, value] : headers)
    all.push_back(text_field(name, value));
  return all;
}

/// Each row of a rabbitmqctl listing whose last column is `arguments`.
void dump_listing(const std::string& kind, const texts& columns, wire::dump& into) {
  texts words{"list_" + kind + "s"};
  words.insert(words.end(), columns.begin(), columns.end());
  words.emplace_back("arguments");
  for (const auto& line : sorted(lines_of(rabbitmqctl(words)))) {
    wire::item row{kind};
    std::istringstream cells{line};
    for (const auto& column : columns)
      std::getline(cells, row.fields[column], '\t');
    for (std::string name, value; cells.ignore(99, '"') && std::getline(cells, name, '"') &&
                                  std::getline(cells.ignore(), value, '}');)
      row.headers[name] = wire::replaced(value, "\"", "");
    if (const auto first = row[columns.front()]; !first.empty() && !first.starts_with("amq."))
      into.push_back(std::move(row));
  }
}

TEST_CASE_METHOD(sandbox, "write RabbitMQ's fixture, on an empty broker", "[.fixture]") {
  wire::write_sample(*this);
  foreigner other;
  wire::dump messages;
  for (const auto& queue : {std::string{"mailroom.wait.3000ms"}, std::string{"mailroom.catalog"},
                            orders, orders + "@shipping", orders + ".dlq"}) {
    for (int left = other.count(queue).value_or(0); left > 0; --left) {
      const auto got = other.take(queue);
      messages.push_back({"message",
                          {{"queue", queue},
                           {"exchange", got.exchange},
                           {"routing_key", got.routing_key},
                           {"message_id", got.message_id},
                           {"app_id", got.app_id},
                           {"content_type", got.content_type},
                           {"content_encoding", got.content_encoding},
                           {"body", got.body}},
                          got.headers});
    }
  }
  wire::dump all;
  dump_listing("exchange", {"name", "type"}, all);
  dump_listing("queue", {"name"}, all);
  dump_listing("binding", {"source_name", "destination_name", "routing_key"}, all);
  all.insert(all.end(), messages.begin(), messages.end());
  wire::save(all, orders);
}

TEST_CASE_METHOD(sandbox, "what version 1 left on RabbitMQ is read whole") {
  foreigner other;
  for (const auto& next : wire::load("v1/rabbitmq.txt", orders)) {
    auto arguments = text_fields(next.headers);
    for (const char* name : {"x-message-ttl", "x-delivery-limit", "x-expires"})
      if (const auto found = next.headers.find(name); found != next.headers.end())
        *(arguments.begin() + std::distance(next.headers.begin(), found)) =
            number_field(name, std::stoi(found->second));
    const auto view = [&](const char* name) { return bytes(next.fields.at(name)); };
    if (next.kind == "exchange") {
      other.declare_exchange(next["name"], next["type"], arguments);
    } else if (next.kind == "queue") {
      other.declare(next["name"], arguments);
    } else if (next.kind == "binding") {
      other.bind(next["destination_name"], next["source_name"], next["routing_key"], arguments);
    } else {
      // One that waits must keep the routing key under which it falls due.
      const bool waits = next["queue"].starts_with("mailroom.wait.");
      other.send(waits ? next["exchange"] : "", next[waits ? "routing_key" : "queue"], next["body"],
                 {._flags = AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_CONTENT_ENCODING_FLAG |
                            AMQP_BASIC_HEADERS_FLAG | AMQP_BASIC_MESSAGE_ID_FLAG |
                            AMQP_BASIC_APP_ID_FLAG,
                  .content_type = view("content_type"),
                  .content_encoding = view("content_encoding"),
                  .headers = table(arguments),
                  .message_id = view("message_id"),
                  .app_id = view("app_id")});
    }
  }
  eventually("the last to be stored", [&] { return other.count(orders + ".dlq") == 1; });
  wire::check_sample(*this);
}

TEST_CASE_METHOD(sandbox, "foreign and corrupt entries stall no queue, and none is dropped") {
  foreigner other;
  wire::check_foreign_entries(*this, [&](const std::string& payload, const header_map& headers) {
    const auto all = text_fields(headers);
    other.send("", orders, payload, {._flags = AMQP_BASIC_HEADERS_FLAG, .headers = table(all)});
  });
}

TEST_CASE_METHOD(sandbox, "headers of the wrong type, or nested without end, do no harm") {
  std::vector<amqp_field_value_t> nest(20'000, {AMQP_FIELD_KIND_ARRAY, {.array = {}}});
  for (std::size_t level = 1; level < nest.size(); ++level)
    nest[level].value.array = {1, &nest[level - 1]};
  const fields odd{{bytes("nest"), nest.back()},
                   {bytes("mailroom-attempt"), nest.front()},
                   {bytes("mailroom-id"), {AMQP_FIELD_KIND_VOID, {}}},
                   {bytes("mailroom-due-at"), {AMQP_FIELD_KIND_F64, {.f64 = 1e300}}},
                   {bytes("mailroom-amqp-prefix"), {AMQP_FIELD_KIND_I32, {.i32 = 2}}},
                   text_field("x-delivery-count", "many"),
                   text_field("x-death", "none"),
                   text_field("", "nameless")};
  recorder seen;
  foreigner other;
  other.declare(orders);
  other.send("", orders, "odd", {._flags = AMQP_BASIC_HEADERS_FLAG, .headers = table(odd)});
  app app{with()};
  const auto listener = app.listen(orders, [&](const std::string& payload) {
    if (seen.add(payload) == 1)
      throw std::runtime_error{"once"};
  });
  app.start();
  wait_until_handled(listener, 1);
  CHECK(seen.items() == texts{"odd", "odd"});
}

TEST_CASE_METHOD(sandbox,
                 "a send to a quorum queue that another is still making survives a crash") {
  app sender{with({{"amqp.queue-type", "quorum"}})};
  sender.send(orders + "-other", "to connect");
  {
    foreigner maker;
    maker.declare_exchange(orders + "@@new", "fanout");
    maker.declare(orders, {text_field("x-queue-type", "quorum")});
  }
  sender.send(orders, "early");
  server::crash();
  server::start();
  CHECK(kept() == texts{"early"});
}

// These need `scripts/with-server rabbitmq-cluster`. A classic queue lies on its maker's node.

const overrides on_first{{"messaging.url", server::url_of_node(1)}, {"messaging.timeout", "10s"}};
const overrides on_second{{"messaging.url", server::url_of_node(2)}};

TEST_CASE_METHOD(sandbox, "a named group misses nothing while a node is lost", "[.cluster]") {
  app app{with(on_first)};
  app.declare(orders, {.group = "near"});
  mailroom::app{with(on_second)}.declare(orders, {.group = "far"});
  {
    const server::lost_node lost{2};
    send_once_repaired(app, orders, "meanwhile");
  }
  recorder seen;
  app.listen(orders, {.group = "far"}, into(seen));
  app.start();
  seen.wait_for("meanwhile");
}

TEST_CASE_METHOD(sandbox, "no send passes over a classic queue whose node is lost", "[.cluster]") {
  app app{with(on_first)};
  app.declare(orders, {.group = "near"});
  if (GENERATE(false, true))
    app.send(orders, "there is no plain queue yet");
  mailroom::app{with(on_second)}.declare(orders);
  const server::lost_node lost{2};
  eventually("the loss to be known", [&] { return !foreigner{}.count(orders); });
  CHECK_THROWS_WITH(app.send(orders, "meanwhile"), Contains("rabbit2") && Contains("down"));
  CHECK_FALSE(group_of(app).ready);
}

TEST_CASE_METHOD(sandbox, "what falls due while its classic queue is down comes later",
                 "[.cluster]") {
  recorder seen;
  app app{with(on_first)};
  app.declare(orders + "-catalog");
  mailroom::app{with(on_second)}.declare(orders);
  const auto listener =
      app.listen(orders, {.retry = {.backoff = 4s}}, [&](const std::string& text, delivery& now) {
        if (text == "retried" && now.attempt() == 1)
          throw std::runtime_error{"once"};
        seen.add(text);
      });
  app.start();
  app.send(orders, "retried");
  wait_until_retried(listener, 1);
  app.send(orders, "delayed", {.delay = 4s});
  {
    const server::lost_node lost{2};
    eventually("both to fall due", [] { return foreigner{}.count("mailroom.unrouted") >= 2; });
  }
  seen.wait_for("retried");
  seen.wait_for("delayed");
}

TEST_CASE_METHOD(sandbox, "with several hosts, all work goes on without any one", "[.cluster]") {
  recorder seen;
  app app{with({{"messaging.timeout", "5s"}})};
  const auto listener = app.listen(orders, [&](const std::string& payload) {
    seen.add(payload);
    throw reject{"no"};
  });
  app.listen(orders + "-named", {.group = "named"}, into(seen));
  app.start();
  const server::lost_node lost{1};
  send_once_repaired(app, orders, "meanwhile");
  app.declare(orders + "-named", {.group = "new"});
  app.send(orders + "-named", "delayed", {.delay = 100ms});
  seen.wait_for("meanwhile");
  seen.wait_for("delayed");
  wait_until_dead(listener, 1);
}

} // namespace
} // namespace mailroom::test
