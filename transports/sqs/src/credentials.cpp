#include "credentials.hpp"

#include "cloud/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/property_tree/xml_parser.hpp>
#include <fmt/format.h>

#include <filesystem>
#include <sstream>

namespace mailroom::sqs {
namespace {

using namespace std::chrono_literals;
using namespace cloud;
using found = std::optional<credentials>;
using profile = std::map<std::string, std::string>;

// A file does not say when its keys expire, so it is read again now and then.
constexpr auto file_life = 10min;

json::value json_of(const boost::property_tree::ptree& element, int depth_left) {
  if (element.empty() || depth_left == 0)
    return json::string{element.data()};
  json::array members;
  json::object fields;
  for (const auto& [name, child] : element) {
    if (name == "member")
      members.push_back(json_of(child, depth_left - 1));
    else
      fields[name] = json_of(child, depth_left - 1);
  }
  return members.empty() ? json::value(std::move(fields)) : json::value(std::move(members));
}

std::string variable_or(const std::string& name, const std::string& otherwise) {
  const auto value = variable(name);
  return value.empty() ? otherwise : value;
}

bool is_passing(const http::reply& got) {
  return is_worth_repeating(got) || got.body.find("IDPCommunicationError") != std::string::npos;
}

http::reply fetch(http::client& client, http::request wanted, instant by) {
  wanted.timeout = std::min(wanted.timeout, std::chrono::ceil<duration>(by - steady_now()));
  if (!wanted.retry_when)
    wanted.retry_when = is_passing;
  return client.send(std::move(wanted));
}

/// The body is not shown, since it may hold a secret.
[[noreturn]] void refuse(const std::string& source, const http::reply& got,
                         const std::string& code = {}) {
  const auto why = fmt::format(
      "cannot get AWS credentials from {}: {}", source,
      got.status == 0 ? got.why : trimmed(fmt::format("HTTP {} {:.60}", got.status, code)));
  if (is_passing(got) || got.fault == http::fault::timed_out)
    throw unavailable{why};
  throw needs_repair{why};
}

credentials temporary(const json::object& fields, std::string_view token_field,
                      const std::string& source) {
  credentials made{text_at(fields, "AccessKeyId"), text_at(fields, "SecretAccessKey"),
                   text_at(fields, token_field),
                   time_in(text_at(fields, "Expiration")).value_or(wall_now() + file_life), source};
  if (made.key_id.empty() || made.secret.empty())
    throw needs_repair{fmt::format("{} gave no AWS credentials; check its role", source)};
  // A source that is cut off gives its last ones, which the services may still take.
  made.expires_at = std::max<timestamp>(made.expires_at, wall_now() + 2s);
  return made;
}

credentials served(http::client& client, http::request wanted, const std::string& source,
                   instant by) {
  const auto got = fetch(client, std::move(wanted), by);
  if (!got.ok())
    refuse(source, got);
  return temporary(parse_object(got.body).value_or(json::object{}), "Token", source);
}

found from_environment() {
  credentials set{variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                  variable("AWS_SESSION_TOKEN"), timestamp::max(), "AWS_ACCESS_KEY_ID"};
  if (set.key_id.empty() != set.secret.empty())
    throw needs_repair{"only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both "
                       "or neither"};
  return set.key_id.empty() ? found{} : set;
}

found from_web_identity(http::client& client, const std::string& region, instant by) {
  const std::string source = "AWS_WEB_IDENTITY_TOKEN_FILE";
  if (variable(source).empty())
    return {};
  if (variable("AWS_ROLE_ARN").empty())
    throw needs_repair{source + " is set, but not AWS_ROLE_ARN; set that too"};
  const auto endpoint = endpoint_of("sts", region);
  const auto got =
      fetch(client,
            {.url = endpoint,
             .body = form_of({{"Action", "AssumeRoleWithWebIdentity"},
                              {"Version", "2011-06-15"},
                              {"RoleArn", variable("AWS_ROLE_ARN")},
                              {"RoleSessionName", variable_or("AWS_ROLE_SESSION_NAME", "mailroom")},
                              {"WebIdentityToken", read_file(variable(source), source)}}),
             .direct = is_local(endpoint)},
            by);
  const auto reply = parse_xml(got.body);
  if (!got.ok())
    refuse("STS, for " + source, got, text_at(object_at(reply, "Error"), "Code"));
  return temporary(object_at(object_at(reply, "AssumeRoleWithWebIdentityResult"), "Credentials"),
                   "SessionToken", source);
}

/// Adds a section's settings to those that are there. False if the file has no such section.
bool read_profile(const std::string& path_variable, const char* usual, const std::string& section,
                  profile& into) {
  auto path = variable_or(path_variable, fmt::format("~/.aws/{}", usual));
  if (path.starts_with("~/"))
    path.replace(0, 1, variable("HOME"));
  if (std::error_code unreachable; !std::filesystem::exists(path, unreachable))
    return false;
  bool inside = false;
  bool seen = false;
  std::istringstream lines{read_file(path, fmt::format("{} (or ~/.aws/{})", path_variable, usual))};
  for (std::string line; std::getline(lines, line);) {
    line = trimmed(line.substr(0, std::min(line.find(" #"), line.find(" ;"))));
    if (line.starts_with('[')) {
      const auto name = trimmed(line.substr(1, line.find(']') - 1));
      inside = name == section || name == "profile " + section;
      seen = seen || inside;
    } else if (const auto equals = line.find('='); inside && equals != std::string::npos) {
      into[boost::to_lower_copy(trimmed(line.substr(0, equals)))] =
          trimmed(line.substr(equals + 1));
    }
  }
  return seen;
}

found from_shared_files() {
  const auto name = variable_or("AWS_PROFILE", "default");
  const auto source = fmt::format("the profile '{}'", name);
  profile set;
  const bool configured = read_profile("AWS_CONFIG_FILE", "config", name, set);
  if (!read_profile("AWS_SHARED_CREDENTIALS_FILE", "credentials", name, set) && !configured &&
      name != "default")
    throw needs_repair{fmt::format("AWS_PROFILE names {}, which no shared file has", source)};
  // To go on would be to act as someone else.
  for (const char* other : {"role_arn", "sso_session", "sso_start_url", "credential_process"})
    if (set.contains(other))
      throw needs_repair{fmt::format("{} uses {}, which mailroom does not follow; set the "
                                     "variables of `aws configure export-credentials --format env`",
                                     source, other)};
  credentials keys{set["aws_access_key_id"], set["aws_secret_access_key"], set["aws_session_token"],
                   wall_now() + file_life, source};
  if (keys.key_id.empty() != keys.secret.empty())
    throw needs_repair{source + " needs both aws_access_key_id and aws_secret_access_key"};
  return keys.key_id.empty() ? found{} : keys;
}

bool may_serve_containers(const std::string& address) {
  for (const std::string agent : {"169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"})
    if (address.starts_with("http://" + agent + '/'))
      return true;
  return address.starts_with("https://") || is_local(address);
}

found from_container(http::client& client, instant by) {
  const auto relative = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  http::request wanted{.method = "GET",
                       .url = relative.empty() ? variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                                               : "http://169.254.170.2" + relative,
                       .direct = true};
  if (wanted.url.empty())
    return {};
  if (!may_serve_containers(wanted.url))
    throw needs_repair{"AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or name this machine or "
                       "the agent of ECS or EKS"};
  const std::string file = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";
  if (const auto token = variable(file).empty() ? variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")
                                                : read_file(variable(file), file);
      !token.empty())
    wanted.headers.emplace_back("Authorization", token);
  return served(client, std::move(wanted), "the container's endpoint", by);
}

found from_instance(http::client& client, instant by) {
  if (boost::to_lower_copy(variable("AWS_EC2_METADATA_DISABLED")) == "true")
    return {};
  const std::string source = "the instance metadata service";
  auto base = variable_or("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://169.254.169.254");
  base += base.ends_with('/') ? "latest/" : "/latest/";
  // Elsewhere than on an instance nothing answers, and that should soon be known.
  const auto session =
      fetch(client,
            {.method = "PUT",
             .url = base + "api/token",
             .headers = {{"X-aws-ec2-metadata-token-ttl-seconds", "60"}},
             .timeout = 1s,
             .direct = true,
             .retry_when = [](const auto& got) { return got.status == 429 || got.status >= 500; }},
            by);
  if (session.status == 0)
    return {};
  if (!session.ok())
    refuse(source, session);
  http::request wanted{.method = "GET",
                       .url = base + "meta-data/iam/security-credentials/",
                       .headers = {{"X-aws-ec2-metadata-token", trimmed(session.body)}},
                       .direct = true};
  const auto role = fetch(client, wanted, by);
  if (role.status == 404)
    return {};
  if (!role.ok())
    refuse(source, role);
  wanted.url += trimmed(role.body.substr(0, role.body.find('\n')));
  return served(client, std::move(wanted), source, by);
}

} // namespace

json::object parse_xml(const std::string& text) {
  boost::property_tree::ptree document;
  try {
    std::istringstream input{text};
    boost::property_tree::read_xml(input, document, boost::property_tree::xml_parser::no_comments);
  } catch (const boost::property_tree::xml_parser_error&) {
    return {};
  }
  return document.empty() ? json::object{} : as_object(json_of(document.front().second, 8));
}

std::string endpoint_of(const std::string& service, const std::string& region) {
  return variable_or(
      "AWS_ENDPOINT_URL_" + boost::to_upper_copy(service),
      variable_or("AWS_ENDPOINT_URL", fmt::format("https://{}.{}.amazonaws.com{}", service, region,
                                                  region.starts_with("cn-") ? ".cn" : "")));
}

credentials find_credentials(http::client& client, const std::string& region, instant by) {
  auto first = from_environment();
  first = first ? first : from_web_identity(client, region, by);
  first = first ? first : from_shared_files();
  first = first ? first : from_container(client, by);
  first = first ? first : from_instance(client, by);
  if (!first)
    throw needs_repair{"no AWS credentials were found; set AWS_ACCESS_KEY_ID and "
                       "AWS_SECRET_ACCESS_KEY, or give this process a web identity, a profile in "
                       "~/.aws/credentials, or a container's or an instance's role"};
  return *first;
}

} // namespace mailroom::sqs
