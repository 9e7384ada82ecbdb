#include "api.hpp"

#include "cloud/text.hpp"

#include <mailroom/server_access.hpp>

#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include <algorithm>

namespace mailroom::sqs {
namespace {

bool is_region(std::string_view name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

trouble trouble_of(const std::string& code, int status) {
  const auto has = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts,
                               [&](auto part) { return code.find(part) != std::string::npos; });
  };
  if (has({"QueueDoesNotExist", "NonExistentQueue"}) || code == "NotFound")
    return trouble::missing;
  if (has({"QueueNameExists", "QueueAlreadyExists"}))
    return trouble::exists;
  if (has({"QueueDeletedRecently", "OverLimit", "ConcurrentAccess", "RequestTimeout"}))
    return trouble::outage;
  if (has({"AccessDenied", "AuthorizationError", "NotAuthorized"}))
    return trouble::denied;
  if (has({"Expired", "Token", "Signature", "UnrecognizedClient", "AccessKey", "InvalidSecurity"}))
    return trouble::credentials;
  return has({"Kms", "KMS"}) || (status != 400 && status != 413) ? trouble::broken
                                                                 : trouble::invalid;
}

/// The permission of a batch is that of one member.
std::string permission_for(std::string_view service, std::string_view action,
                           const std::string& resource) {
  constexpr std::string_view batch = "Batch";
  action.remove_suffix(action.ends_with(batch) ? batch.size() : 0);
  return fmt::format("{}:{} on '{}'", service, action, name_in(resource));
}

} // namespace

std::string name_in(std::string_view address) {
  return std::string{address.substr(address.find_last_of("/:") + 1)};
}

api::api(const url& address, const settings& from)
    : gateway{option_of(address, "ca-file")}, region_{from.text(region_setting)} {
  check_url(address, {"ca-file", "tls"}, "sqs://REGION or sqs://HOST:PORT");
  const auto& [host, port] = address.hosts.front();
  const auto tls = option_of(address, "tls");
  if (!tls.empty() && (!port || (tls != "true" && tls != "false")))
    throw usage_error{fmt::format("in '{}', tls must be true or false, and goes with "
                                  "sqs://HOST:PORT",
                                  address.redacted)};
  if (port) {
    const bool secure = tls.empty() ? !transports::is_loopback(host) : tls == "true";
    const bool needs_brackets = host.find(':') != std::string::npos;
    sqs_endpoint_ = fmt::format("http{}://{}:{}", secure ? "s" : "",
                                needs_brackets ? '[' + host + ']' : host, *port);
    sns_endpoint_ = variable("AWS_ENDPOINT_URL_SNS");
    if (sns_endpoint_.empty())
      sns_endpoint_ = sqs_endpoint_;
    if (!is_region(region_))
      throw usage_error{
          fmt::format("{} is not the name of a region, such as eu-west-1", region_setting)};
  } else {
    region_ = host;
    std::ranges::transform(region_, region_.begin(), [](unsigned char letter) {
      return static_cast<char>(std::tolower(letter));
    });
    if (!is_region(region_) || std::ranges::count(region_, '-') < 2 || region_.back() > '9')
      throw usage_error{fmt::format("'{}' names no region; write it as in sqs://eu-west-1, or give "
                                    "a compatible service as sqs://HOST:PORT",
                                    address.redacted)};
    sqs_endpoint_ = endpoint_of("sqs", region_);
    sns_endpoint_ = endpoint_of("sns", region_);
  }
  direct_ = is_local(sqs_endpoint_);
}

call api::to_sqs(std::string_view action, const std::string& queue, json::object fields) const {
  if (queue.find('/') != std::string::npos)
    fields["QueueUrl"] = queue;
  return {permission_for("sqs", action, queue),
          {.url = sqs_endpoint_,
           .headers = {{"Content-Type", "application/x-amz-json-1.0"},
                       {"X-Amz-Target", fmt::format("AmazonSQS.{}", action)}},
           .body = json::serialize(fields),
           .timeout = unlimited,
           .direct = direct_,
           .signer = http::aws_signer{region_, "sqs", {}, {}}}};
}

call api::to_sns(std::string_view action, const std::string& topic, form fields) const {
  fields.insert(fields.begin(), {{"Action", std::string{action}}, {"Version", "2010-03-31"}});
  return {permission_for("sns", action, topic),
          {.url = sns_endpoint_,
           .headers = {{"Content-Type", "application/x-www-form-urlencoded; charset=utf-8"}},
           .body = form_of(fields),
           .timeout = unlimited,
           .direct = direct_,
           .signer = http::aws_signer{region_, "sns", {}, {}}}};
}

std::optional<std::string> api::url_of(const std::string& name, instant by) {
  if (const std::lock_guard lock{mutex_}; !url_prefix_.empty())
    return url_prefix_ + name;
  const auto got = ask(to_sqs("GetQueueUrl", name, {{"QueueName", name}}), by);
  auto found = text_at(got.value({trouble::missing}), "QueueUrl");
  if (!got)
    return std::nullopt;
  if (!found.ends_with('/' + name))
    throw needs_repair{"the service gave no URL for a queue; " + advice()};
  const std::lock_guard lock{mutex_};
  url_prefix_ = found.substr(0, found.size() - name.size());
  return found;
}

std::vector<std::string> api::list_queues(const std::string& prefix, instant by) {
  std::vector<std::string> urls;
  json::object wanted{{"MaxResults", 1000}};
  if (!prefix.empty())
    wanted["QueueNamePrefix"] = prefix;
  for (;;) {
    const auto got = ask(to_sqs("ListQueues", prefix + '*', wanted), by);
    for (const auto& next : array_at(got.value(), "QueueUrls"))
      if (next.is_string())
        urls.emplace_back(next.get_string());
    const auto more = text_at(got.fields, "NextToken");
    if (more.empty())
      return urls;
    wanted["NextToken"] = more;
  }
}

void api::authorize(http::request& request, instant by) {
  auto keys = credentials_.get(
      by, [this](instant until) { return find_credentials(client(), region_, until); });
  if (auto& signer = request.signer) {
    signer->key_id = std::move(keys.key_id);
    signer->secret = std::move(keys.secret);
  }
  if (!keys.token.empty())
    request.headers.emplace_back("X-Amz-Security-Token", std::move(keys.token));
}

answer api::interpret(const http::reply& got) {
  // SQS answers in JSON, but some of its errors, and all of SNS, are XML.
  auto fields = got.body.empty() ? json::object{} : parse_object(got.body);
  if (auto xml = fields ? json::object{} : parse_xml(got.body);
      xml.contains("ResponseMetadata") || xml.contains("Error"))
    fields = std::move(xml);
  if (!fields)
    return {trouble::broken, fmt::format("HTTP {}, and no reply of SQS; {}", got.status, advice())};
  if (got.ok())
    return {.fields = std::move(*fields)};

  const auto& fault = fields->contains("Error") ? object_at(*fields, "Error") : *fields;
  auto code = text_at(fault, "Code") + text_at(fault, "__type");
  code.erase(0, code.find('#') + 1);
  const auto keys = credentials_.last();
  answer failed{trouble_of(code, got.status),
                without(fmt::format("{}: {}{}", code.empty() ? std::to_string(got.status) : code,
                                    text_at(fault, "Message"), text_at(fault, "message")),
                        {keys.secret, keys.token, keys.key_id})};
  if (failed.trouble == trouble::credentials && failed.why.find("region") != std::string::npos)
    failed.why += fmt::format(" (signed for the region '{}'; correct the URL or {})", region_,
                              region_setting);
  else if (failed.trouble == trouble::credentials)
    failed.why += fmt::format(" (the credentials of {} are wrong or expired, or not good in the "
                              "region '{}', or this machine's clock is off)",
                              keys.source, region_);
  return failed;
}

call api::probe() const {
  return to_sqs("GetQueueUrl", "mailroom-probe", {{"QueueName", "mailroom-probe"}});
}

std::string api::advice() const {
  return fmt::format("check the address of SQS, and that '{}' is the right region", region_);
}

} // namespace mailroom::sqs
