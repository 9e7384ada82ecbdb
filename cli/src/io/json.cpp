#include "io/json.hpp"

#include "io/text.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

namespace mailroom::cli {
namespace {

namespace json = boost::json;

/// Puts `bytes` in `readable` as text and, if that changed them, in `exact` as base64.
void put_bytes(std::string_view bytes, json::object& readable, std::string_view name,
               json::object& exact, std::string_view exact_name) {
  const auto text = as_utf8(bytes);
  readable[name] = text;
  if (text != bytes)
    exact[exact_name] = base64_of(bytes);
}

struct header_objects {
  json::object readable;
  json::object exact;
};

header_objects objects_of(const header_map& headers) {
  header_objects result;
  for (const auto& [name, value] : headers) {
    const auto member = as_utf8(name);
    put_bytes(value, result.readable, member, result.exact, member);
  }
  return result;
}

template <class Number>
json::value or_null(std::optional<Number> figure) {
  return figure ? json::value(*figure) : json::value();
}

} // namespace

std::string json_line(const message& received, std::optional<int> attempt) {
  json::object line;
  put_bytes(received.id(), line, "id", line, "id_base64");
  line["destination"] = as_utf8(received.destination());
  put_bytes(received.key(), line, "key", line, "key_base64");
  auto headers = objects_of(received.headers());
  line["headers"] = std::move(headers.readable);
  if (!headers.exact.empty())
    line["headers_base64"] = std::move(headers.exact);
  line["attempt"] = or_null(attempt);
  if (const auto payload = received.payload(); as_utf8(payload) == payload)
    line["payload"] = payload;
  else
    line["payload_base64"] = base64_of(payload);
  return json::serialize(line) + '\n';
}

std::string json_string(std::string_view bytes) {
  return json::serialize(json::string_view{as_utf8(bytes)});
}

headers_json json_of(const header_map& headers) {
  const auto objects = objects_of(headers);
  return {json::serialize(objects.readable),
          objects.exact.empty() ? std::string{} : json::serialize(objects.exact)};
}

} // namespace mailroom::cli
