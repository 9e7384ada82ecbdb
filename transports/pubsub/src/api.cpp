#include "api.hpp"

#include "cloud/text.hpp"

#include <boost/json/serialize.hpp>
#include <fmt/format.h>

namespace mailroom::pubsub {
namespace {

trouble trouble_of(int status) {
  switch (status) {
  case 400:
  case 413:
    return trouble::invalid;
  case 401:
    return trouble::credentials;
  case 403:
    return trouble::denied;
  case 404:
    return trouble::missing;
  case 409:
    return trouble::exists;
  case 499:
    return trouble::outage;
  default:
    return trouble::broken;
  }
}

} // namespace

std::string name_in(std::string_view path) {
  return std::string{path.substr(path.rfind('/') + 1)};
}

api::api(const url& address, const settings& from)
    : gateway{option_of(address, "ca-file")}, endpoint_{variable("PUBSUB_EMULATOR_HOST")},
      emulated_{!endpoint_.empty()} {
  check_url(address, {"ca-file"}, "pubsub://PROJECT");
  const auto& [project, port] = address.hosts.front();
  if (port || project != http::escape(project))
    throw usage_error{fmt::format("'{}' names no project; write pubsub://PROJECT, and put an "
                                  "emulator's address in PUBSUB_EMULATOR_HOST",
                                  address.redacted)};
  project_ = "projects/" + project;

  if (!emulated_)
    endpoint_ = from.text(endpoint_setting);
  else if (endpoint_.find("://") == std::string::npos)
    endpoint_.insert(0, "http://");
  direct_ = emulated_ || is_local(endpoint_);
  if (!direct_ && !endpoint_.starts_with("https://"))
    throw usage_error{fmt::format("{} must start with https://, since a token goes with each "
                                  "request",
                                  endpoint_setting)};
  endpoint_ += endpoint_.ends_with('/') ? "v1/" : "/v1/";
}

call api::to(std::string_view permission, std::string method, const std::string& path,
             std::string_view rest, const json::object& fields) const {
  auto address = endpoint_;
  // Of what a name may hold, only these two mean something else in a URL.
  for (const char letter : path)
    address += letter == '+' || letter == '%' ? http::escape({&letter, 1}) : std::string{letter};
  const bool has_body = method.starts_with('P');
  return {fmt::format("pubsub.{} on {}", permission, path),
          {.method = std::move(method),
           .url = address.append(rest),
           .headers = {{"Content-Type", "application/json"}},
           .body = has_body ? json::serialize(fields) : "",
           .timeout = unlimited,
           .direct = direct_}};
}

answer api::list(std::string_view permission, const std::string& path, std::string_view field,
                 instant by) {
  json::array all;
  for (std::string page;;) {
    auto got = ask(to(permission, "GET", path,
                      fmt::format("/{}?pageSize=1000{}{}", field,
                                  page.empty() ? "" : "&pageToken=", http::escape(page))),
                   by);
    const auto& members = array_at(got.fields, field);
    all.insert(all.end(), members.begin(), members.end());
    page = text_at(got.fields, "nextPageToken");
    if (page.empty()) {
      got.fields[field] = std::move(all);
      return got;
    }
  }
}

void api::authorize(http::request& request, instant by) {
  if (emulated_)
    return;
  const auto token = token_.get(by, [this](instant until) { return find_token(client(), until); });
  request.headers.emplace_back("Authorization", "Bearer " + token.text);
}

answer api::interpret(const http::reply& got) {
  auto fields = parse_object(got.body);
  if (!fields || (!got.ok() && !fields->contains("error")))
    return {trouble::broken,
            fmt::format("HTTP {}, and no reply of Pub/Sub; {}", got.status, advice())};
  if (got.ok())
    return {.fields = std::move(*fields)};

  const auto& fault = object_at(*fields, "error");
  const auto code = text_at(fault, "status");
  const auto token = token_.last();
  // The state of a topic or a subscription is no fault of one message.
  answer failed{code == "FAILED_PRECONDITION" ? trouble::broken : trouble_of(got.status),
                without(fmt::format("{}: {}", code, text_at(fault, "message")), {token.text})};
  if (failed.trouble == trouble::credentials)
    failed.why += fmt::format(" (the credentials of {} are wrong or expired)", token.source);
  return failed;
}

call api::probe() const {
  return to("topics.get", "GET", topic("mailroom-probe"));
}

std::string api::advice() const {
  return fmt::format("check the network and {}",
                     emulated_ ? "PUBSUB_EMULATOR_HOST" : endpoint_setting);
}

} // namespace mailroom::pubsub
