#include "fuzz/targets.hpp"

#include "support/scratch.hpp"

#include "cloud/wire.hpp"
#include "command.hpp"
#include "fleet/records.hpp"
#include "io/json_fields.hpp"
#include "messaging/compression.hpp"
#include "state/rate.hpp"
#include "topology/flow.hpp"
#include "topology/model.hpp"
#include "transport/entry.hpp"
#include "work/answer.hpp"

#include <mailroom/envelope.hpp>
#include <mailroom/mailroom.hpp>

#include <stdexcept>

namespace mailroom::test {

struct fuzzed_order {
  std::int64_t id = 0;
  double price = 0;
  std::optional<std::string> note;
  std::optional<std::map<std::string, std::vector<std::uint8_t>>> shelves;
  std::vector<fuzzed_order> parts;
  bool operator==(const fuzzed_order&) const = default;
};
BOOST_DESCRIBE_STRUCT(fuzzed_order, (), (id, price, note, shelves, parts))

namespace {

using namespace std::chrono_literals;

void require(bool holds, const char* what) {
  if (!holds)
    throw std::logic_error{what};
}

/// Empty if the input was refused in the proper way.
template <class Refusal = usage_error, class Parse>
auto parsed(Parse parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Refusal& refusal) {
    require(*refusal.what() != '\0', "a refusal names its cause");
    return std::nullopt;
  }
}

std::string_view next_line(std::string_view& input) {
  const auto line = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(input.size(), line.size() + 1));
  return line;
}

std::string saved_as(const std::string& name, std::string_view text) {
  static const scratch folder;
  folder.write(name, std::string{text});
  return folder.path() / name;
}

void settings_file(const std::string& name, std::string_view input) {
  if (const auto read = parsed([&] { return settings::load({.file = saved_as(name, input)}); }))
    parsed([&] { return read->describe(); });
}

void placeholders(std::string_view input) {
  static const settings known{{"a", "${b:x}"}, {"b", "1"}, {"1", "${c:${a}${a}}"}, {"z", "${z}"}};
  const auto filled = parsed([&] { return known.expand(input); });
  require(input.find("${") != input.npos || filled == input, "plain text stays as it is");
}

void urls(std::string_view input) {
  parsed([&] { return parse_url(input); });
  const auto secret = "redis://ada:s3cr3tW0rd@" + std::string{input};
  if (input.find("s3cr3tW0rd") != input.npos)
    return;
  std::string shown;
  try {
    shown = parse_url(secret).redacted;
  } catch (const usage_error& refusal) {
    shown = refusal.what();
  }
  require(shown.find("s3cr3tW0rd") == shown.npos, "a password is never shown");
}

void amounts(std::string_view input) {
  if (const auto time = parsed([&] { return parse_duration(input); }))
    require(parse_duration(format_duration(*time)) == *time, "a duration reads back");
  if (const auto rate = parsed([&] { return detail::parse_rate("rate", input); }))
    require(rate->per > 0ms, "a rate has a window");
}

void client_addresses(std::string_view input) {
  const auto trusted = next_line(input);
  const auto peer = next_line(input);
  if (const auto judge = parsed([&] { return detail::client_addresses{trusted}; }))
    judge->client_of(peer, input);
}

void cron_expressions(std::string_view input) {
  static constexpr std::array zones{"", "Europe/Zurich", "Australia/Lord_Howe"};
  const auto rules = parsed([&] { return cron{input, zones[input.size() % zones.size()]}; });
  timestamp time{std::chrono::sys_days{2027y / 3 / 27}};
  for (int count = 0; rules && count < 3; ++count) {
    const auto next = rules->next(time);
    require(next > time, "firings move forward");
    time = next;
  }
}

void use_whole(const message& stored) {
  const auto headers = stored.headers();
  const auto copy = message_builder{"copy"}.build({stored.id(), stored.key(), stored.payload(),
                                                   &headers, stored.priority(), stored.due_at(),
                                                   stored.expires_at(), stored.only_group()});
  require(copy.id() == stored.id() && copy.key() == stored.key() && copy.headers() == headers &&
              copy.payload() == stored.payload() && copy.due_at() == stored.due_at(),
          "a message survives a copy");
  require(stored.priority() >= 0 && stored.priority() <= 9, "a priority is from 0 to 9");
  // As listeners do.
  for (const auto time : {stored.due_at(), stored.expires_at()})
    std::ignore = time.value_or(timestamp{}) - wall_now();
  trace_of(stored);
  transports::write_envelope(stored, {}, {}, [](std::string_view, std::string_view) {});
  if (detail::is_compressed(stored))
    parsed<reject>([&] { return detail::decompress(stored, 1 << 20); });
}

void records(std::string_view input) {
  while (const auto next = record::take(input))
    use_whole(message_builder{"orders"}.copy(*next));
}

/// Names and values on lines in turn, and after an empty one the payload, as each broker gives
/// them.
void envelopes(std::string_view input) {
  cloud::attributes head;
  for (auto name = next_line(input); !name.empty(); name = next_line(input))
    head.emplace_back(name, next_line(input));
  const message_parts native{.id = "native", .payload = input};

  using enum redis::reply::kind;
  transports::envelope_reader reader{"orders"};
  std::vector<redis::reply> fields;
  for (const auto& [name, value] : head) {
    reader.add_header(name, value);
    fields.insert(fields.end(), {{.is = text, .text = name}, {.is = text, .text = value}});
  }
  const auto read = reader.finish(native);
  require(read.history.attempt >= 1 && read.history.lapses >= 0 && read.history.deaths >= 0,
          "a history makes sense");
  use_whole(read.body);
  use_whole(cloud::read_parcel(reader, head, native).body);

  std::array<redis::reply, 2> entry{{{.is = text, .text = "1-0"}, {.is = list, .items = fields}}};
  message_builder builder{"orders"};
  use_whole(redis::read_entry({.is = list, .items = entry}, builder));
}

void fleet_records(std::string_view input) {
  parsed<needs_repair>([&] { return detail::notices_in(input); });
  parsed<needs_repair>([&] { return detail::bulletin_in(input); });
}

void json_payloads(std::string_view input) {
  if (const auto order = parsed<error>([&] { return codec<fuzzed_order>::decode(input); }))
    require(codec<fuzzed_order>::decode(codec<fuzzed_order>::encode(*order)) == *order,
            "a value reads back");
}

void worker_answers(std::string_view input) {
  if (const auto line = cli::read_answer(input, 128))
    require(input[line->starts_at] == '{', "an answer is an object");
  cli::is_broken_answer(input, "7", 128);
  static constexpr std::array<std::string_view, 2> paths{"reply.a", "id"};
  require(cli::find_fields(input, paths, 8).found.size() == paths.size(), "a field for each path");
}

void topologies(std::string_view input) {
  if (const auto plan =
          parsed([&] { return cli::read_topology(saved_as("t.yaml", input), {}, {}); }))
    cli::draw_flow(*plan);
}

std::vector<std::string> record_seeds() {
  const header_map headers{{"a", "b"}, {"traceparent", "00"}};
  const std::string payload(2000, 'x');
  const message_parts parts{"id", "key", payload, &headers, 3, timestamp{5ms}, timestamp{9h}, "g"};
  message_builder builder{"orders"};
  std::string spare;
  return {std::string{builder.build({.id = "1"}).packed()} +
              std::string{builder.build({.id = "2", .payload = "x"}).packed()},
          std::string{detail::build_compressed(builder, parts, spare).packed()}};
}

std::vector<std::string> envelope_seeds() {
  const header_map headers{{"a", "b"}};
  std::string lines;
  transports::write_envelope(message_builder{"orders"}.build({"id", "key", "", &headers, 3,
                                                              timestamp{5ms}, timestamp{9h}, "g"}),
                             {2, 1, 1}, {}, [&](std::string_view name, std::string_view value) {
                               lines.append(name).append("\n").append(value).append("\n");
                             });
  return {lines + "\npayload", "mailroom-prefix\n4\nmailroom-body\nbase64\n\nAWEBYg==",
          "mailroom-headers\nAWEBYg==\nmailroom-version\n1\npayload\nx\n"};
}

} // namespace

const std::vector<fuzz_target>& fuzz_targets() {
  static const std::vector<fuzz_target> all{
      {"properties",
       [](std::string_view input) { settings_file("fuzzed.properties", input); },
       {"mailroom.messaging.url=redis://h:1/2\nmailroom.messaging.lease : 1m\\\n 30s\n#---\n"
        "spring.config.activate.on-profile=a & !(b | c)\nx=\\u00e9${y:1}\n",
        "spring.datasource.url=jdbc:postgresql://a:1,b/shop?sslmode=require\r\n"
        "spring.rabbitmq.addresses=amqps://u:p@h:1/v\nmailroom.cache.[a.b].ttl=PT1S\n"
        "spring.data.redis.sentinel.nodes=a:1\nmailroom.limits.payload=1MiB\n"}},
      {"yaml",
       [](std::string_view input) { settings_file("fuzzed.yaml", input); },
       {"base: &b {lease: 10s, retry: {multiplier: 1.5}}\nmailroom:\n  messaging:\n    <<: *b\n"
        "---\nspring: {kafka: {bootstrap-servers: [a:1, 'b:2']}, profiles.active: x}\n"}},
      {"placeholders", placeholders, {"${a}-${${b}}-\\${c}-${d:${e:}}", "${z}"}},
      {"urls",
       urls,
       {"kafka://u:p%2F@a:9092,[::1]:2/x?password=1&b=c+d", "sqlite:a b.db", "h:1/2?a=@"}},
      {"amounts", amounts, {"1h30m5.5s", "P1DT0.5S", "9223372036854775807ns", "5/1m", "100/d"}},
      {"addresses",
       client_addresses,
       {"10.0.0.0/8, fe80::/10\n10.0.0.1:80\n1.2.3.4, [::ffff:10.1.1.1]:2"}},
      {"cron",
       cron_expressions,
       {"0 */5 2-4,7 L-2 JAN-MAR ?", "30 2 15W * *", "0 0 0 ? * FRI#3", "0 0 * * 5L", "@daily"}},
      {"records", records, record_seeds()},
      {"envelopes", envelopes, envelope_seeds()},
      {"fleet",
       fleet_records,
       {R"({"version":1,"notices":{"pause:1:a:b":{"time":5,"stands":true}}})",
        detail::record_of(detail::bulletin{{.id = "a", .listeners = {{}}, .schedules = {{}}}})}},
      {"json",
       json_payloads,
       {R"({"id":-1,"price":1.5e3,"note":"\ud83d\ude00","shelves":{"a":[1]},"x":[null,true],)"
        R"("parts":[{"id":2.0,"price":0,"parts":[]}]})"}},
      {"answers",
       worker_answers,
       {R"(hi{"id":"7","outcome":"done","reply":{"a":[1e2,"\n"]}})",
        R"({"id":7,"outcome":"done","reply_base64":"AP8="})",
        R"({"id":"7","outcome":"retry","error":"no"})"}},
      {"topologies",
       topologies,
       {"settings: {mailroom.messaging.url: '${BROKER:memory:}'}\ncomponents:\n"
        "  in: {http: /o, to: a, key: c.d, keep-headers: [x], priority: 3, delay: 1s}\n"
        "  w: {listen: a, concurrency: 4, command: [x, y], stream: true, to: b, rate: 5/s}\n"
        "  r: {listen: a, route: [{header: h, equals: eu, to: b}, {to: c}], ordered: true}\n"
        "  p: {listen: b, post: 'https://example.com/', headers: {a: b}, timeout: 1s}\n"
        "  m: {listen: c, url: 'memory:x', to: d}\n"
        "  t: {cron: '0 0 2 * * *', zone: UTC, to: a}\n"}},
  };
  return all;
}

} // namespace mailroom::test
