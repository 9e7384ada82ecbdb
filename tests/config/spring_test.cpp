#include "sandbox.hpp"

using namespace mailroom;
using Catch::Contains;

namespace {

constexpr auto messaging_url = "mailroom.messaging.url";
constexpr auto database_url = "mailroom.db.url";

} // namespace

TEST_CASE_METHOD(sandbox, "RabbitMQ's settings become a URL") {
  write("application.yaml", R"(
spring.kafka.bootstrap-servers: ignored:9092
spring.rabbitmq: {host: rabbit, port: 5671, username: ada, password: "p/w@", virtual-host: /,
                  ssl.enabled: true}
)");
  CHECK(settings{}.text(messaging_url) == "amqps://ada:p%2Fw%40@rabbit:5671/%2F");
  CHECK(settings{}.describe(messaging_url).value == "amqps://ada:***@rabbit:5671/%2F");
  CHECK(settings{}.describe(messaging_url).origin == "spring.rabbitmq.*");
  CHECK(settings{{"spring.rabbitmq.addresses", "amqp://bob:x@a:1/shop, b:2"}}.text(messaging_url) ==
        "amqp://bob:x@a:1,b:2/shop");
  CHECK(settings{{messaging_url, "memory:"}}.text(messaging_url) == "memory:");
  CHECK_THAT(refusal_of({{"spring.rabbitmq.port", "70000"}}),
             Contains("spring.rabbitmq.host and .port"));
}

TEST_CASE_METHOD(sandbox, "Kafka's settings become a URL") {
  write("application.yaml", R"(
spring.kafka:
  bootstrap-servers: [a:9092, "PLAINTEXT://b:9092"]
  properties:
    sasl.mechanism: PLAIN
    sasl.jaas.config: a.PlainLoginModule required password="x\" username=y;" username='ada';
)");
  CHECK(settings{}.text(messaging_url) == "kafka://a:9092,b:9092");
  set_variable("SPRING_KAFKA_SECURITY_PROTOCOL", "SASL_SSL");
  const auto broker = settings{}.address(messaging_url);
  CHECK(broker.redacted == "kafkas://ada:***@a:9092,b:9092?sasl.mechanism=PLAIN");
  CHECK(broker.password == "x\" username=y;");

  set_variable("SPRING_KAFKA_SSL_TRUST_STORE_LOCATION", "file:/etc/kafka/ca.pem");
  CHECK_FALSE(settings{}.address(messaging_url).query.contains("ca-file"));
  set_variable("SPRING_KAFKA_SSL_TRUST_STORE_TYPE", "pem");
  CHECK(settings{}.address(messaging_url).query.at("ca-file") == "/etc/kafka/ca.pem");
}

TEST_CASE_METHOD(sandbox, "JDBC URLs are translated") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"jdbc:postgresql://a:1,b/shop", "postgres://ada:pw@a:1,b/shop"},
      {"jdbc:postgresql:shop", "postgres://ada:pw@localhost/shop"},
      {"jdbc:postgresql://h/shop?user=b@c&password=x+y", "postgres://b%40c:x%20y@h/shop"},
      {"jdbc:postgresql://h/shop?ssl=true&prepareThreshold=0&currentSchema=s",
       "postgres://ada:pw@h/shop?options=-csearch_path%3Ds&sslmode=verify-full"},
      {"jdbc:mysql://h/shop?useSSL=false&serverTimezone=UTC",
       "mysql://ada:pw@h/shop?ssl-mode=DISABLED"},
      {"jdbc:mariadb://h/shop?sslMode=verify-full",
       "mysql://ada:pw@h/shop?ssl-mode=VERIFY_IDENTITY"},
      {"jdbc:sqlite:my data.db?journal_mode=WAL", "sqlite:my data.db"}};
  for (const auto& [jdbc, expected] : cases) {
    const settings loaded{{"spring.datasource.url", jdbc},
                          {"spring.datasource.username", "ada"},
                          {"spring.datasource.password", "pw"}};
    CHECK(loaded.text(database_url) == expected);
    CHECK(loaded.address(messaging_url).redacted == parse_url(expected).redacted);
  }
}

TEST_CASE_METHOD(sandbox, "a data source that cannot be used stops only those who need it") {
  const auto* jdbc =
      GENERATE("jdbc:h2:mem:test;PASSWORD=hunter2", "jdbc:postgresql://${NO_HOST}/shop",
               "jdbc:mysql://h/shop?trustCertificateKeyStorePassword=hunter2",
               "jdbc:mysql://ada:12?hunter2@h/shop");
  set_variable("SPRING_DATASOURCE_URL", jdbc);
  const auto names_the_cause = Contains("datasource", Catch::CaseSensitive::No);
  CHECK_THAT(refusal_of(), names_the_cause && !Contains("hunter2"));
  const settings loaded{{messaging_url, "memory:"}};
  CHECK_THAT(refusal([&] { loaded.address(database_url); }), names_the_cause);
  CHECK_THAT(loaded.describe().at(1).origin, Contains("unusable") && !Contains("hunter2"));
}

TEST_CASE_METHOD(sandbox, "the database follows an SQL messaging URL, unless it has its own") {
  CHECK(settings{{messaging_url, "sqlite:a.db"}}.text(database_url) == "sqlite:a.db");
  CHECK(settings{{messaging_url, "redis://h"}}.text(database_url) == "sqlite:mailroom.db");
  set_variable("SPRING_DATASOURCE_URL", "jdbc:sqlite:b.db");
  CHECK(settings{{messaging_url, "sqlite:a.db"}}.text(database_url) == "sqlite:b.db");
  CHECK(settings{{database_url, "sqlite:c.db"}}.address(messaging_url).path == "c.db");
}
