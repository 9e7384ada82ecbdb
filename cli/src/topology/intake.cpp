#include "topology/intake.hpp"

#include "io/descriptor.hpp"
#include "io/json.hpp"
#include "io/text.hpp"

#include <mailroom/log.hpp>
#include <mailroom/trace.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>

#include <array>
#include <filesystem>

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

namespace mailroom::cli {
namespace {

/// Linked into place whole, so that of two processes that start together both read the same.
void generate_token(const std::string& path) {
  std::array<unsigned char, 32> random{};
  auto temporary = path + ".XXXXXX";
  const descriptor file{::mkostemp(temporary.data(), O_CLOEXEC)};
  const auto cannot = fmt::format("cannot create '{}' (see mailroom.http.intake-token-file)", path);
  if (const int code = errno; !file)
    throw system_failure{cannot, code};
  const bool is_random = ::getentropy(random.data(), random.size()) == 0;
  const auto text = fmt::format("{:02x}\n", fmt::join(random, ""));
  const bool made =
      is_random && ::write(file.get(), text.data(), text.size()) == std::ssize(text) &&
      ::fsync(file.get()) == 0 && (::link(temporary.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int code = errno;
  ::unlink(temporary.c_str());
  if (!made)
    throw system_failure{cannot, code};
}

std::string intake_token(const settings& configured) {
  if (auto token = boost::trim_copy(configured.text("mailroom.http.intake-token")); !token.empty())
    return token;
  const auto path = configured.text("mailroom.http.intake-token-file");
  if (::access(path.c_str(), F_OK) != 0)
    generate_token(path);
  const descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat about {};
  std::string token(4096, '\0');
  const auto size = file && ::fstat(file.get(), &about) == 0
                        ? ::read(file.get(), token.data(), token.size())
                        : -1;
  if (const int code = errno; size < 0)
    throw system_failure{fmt::format("cannot read the intake token from '{}'", path), code};
  if ((about.st_mode & (S_IRWXG | S_IRWXO)) != 0 ||
      (about.st_uid != ::geteuid() && about.st_uid != 0))
    throw usage_error{
        fmt::format("others may know the intake token in '{0}'; delete the file, or own it "
                    "and use 'chmod 600 {0}'",
                    path)};
  token.resize(static_cast<std::size_t>(size));
  boost::trim(token);
  if (token.empty())
    throw usage_error{fmt::format("'{}' is empty; delete it, and a token will be generated", path)};
  log::info(fmt::format("the intake token is in {}", std::filesystem::absolute(path).string()));
  return token;
}

/// Those about the connection, and credentials.
bool is_for_the_server(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>(
      {"host", "content-length", "user-agent", "authorization", "cookie", "connection",
       "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect", "idempotency-key",
       "x-api-key", "accept"});
  return std::ranges::count(names, name) > 0 || name.starts_with("accept-") ||
         name.starts_with("proxy-") || name.starts_with("sec-");
}

http_response response_to(const std::exception_ptr& failure, const std::string& component) {
  // The cause names brokers and groups, which are no business of a caller's.
  const auto logged = [&](const std::exception& cause, int status, std::string_view why) {
    log::outage(fmt::format("{}: answering {}: {}", component, status, cause.what()));
    return http_error(status, why);
  };
  try {
    std::rethrow_exception(failure);
  } catch (const overloaded& cause) {
    return logged(cause, 429, "too many messages are waiting; try again later");
  } catch (const request_timed_out&) {
    return http_error(504, "no reply came in time; the request may have been handled");
  } catch (const request_failed& cause) {
    return http_error(502, as_utf8(cause.what()));
  } catch (const usage_error& cause) {
    return http_error(400, as_utf8(cause.what()));
  } catch (const std::exception& cause) {
    return logged(cause, 503, "the broker did not confirm the message; try again");
  }
}

class intake_route : public std::enable_shared_from_this<intake_route> {
public:
  intake_route(const blueprint& plan, broker& target, idempotency& keys)
      : plan_{plan}, stamp_{plan, target.app.settings()}, target_{target.app}, keys_{keys} {}

  void handle(http_request request, const http_responder& respond) const {
    send_options options;
    try {
      options = options_for(request);
    } catch (const usage_error&) {
      return respond(response_to(std::current_exception(), plan_.name));
    }
    if (options.id.empty())
      return submit(request.body, options, respond);
    const auto body = std::make_shared<const std::string>(std::move(request.body));
    keys_.once(
        options.id, *body,
        [self = shared_from_this(), body, options](const http_responder& then) {
          self->submit(*body, options, then);
        },
        respond);
  }

private:
  void submit(const std::string& body, const send_options& options,
              const http_responder& respond) const {
    try {
      if (plan_.reply)
        ask(body, options, respond);
      else
        send(body, options, respond);
    } catch (...) {
      respond(response_to(std::current_exception(), plan_.name));
    }
  }

  send_options options_for(http_request& request) const {
    send_options options;
    for (auto& [name, value] : request.headers) {
      if (name.starts_with("mailroom-"))
        throw usage_error{"headers that start with 'mailroom-' are mailroom's own; leave them out"};
      if (name == "idempotency-key" && !value.empty())
        options.id = derived_id(plan_.name, value, target_.settings());
      if (!keeps(name))
        continue;
      if (const auto [kept, is_new] = options.headers.try_emplace(name, value); !is_new)
        kept->second.append(", ").append(value);
    }
    stamp_.apply(request.body, options);
    return options;
  }

  bool keeps(const std::string& name) const {
    const auto is_it = [&](const std::string& listed) { return boost::iequals(listed, name); };
    if (name == traceparent_header || name == tracestate_header)
      return true;
    if (plan_.keep_headers.empty())
      return !is_for_the_server(name) || (!plan_.key_header.empty() && is_it(plan_.key_header));
    return name != "authorization" &&
           (is_it(plan_.key_header) || std::ranges::any_of(plan_.keep_headers, is_it));
  }

  void send(const std::string& body, const send_options& options,
            const http_responder& respond) const {
    target_.send_then(
        plan_.to, body, options,
        [respond, name = plan_.name](std::string_view id, const std::exception_ptr& failure) {
          respond(failure ? response_to(failure, name)
                          : http_response{202, "{\"id\":" + json_string(id) + "}\n"});
        });
  }

  void ask(const std::string& body, const send_options& options,
           const http_responder& respond) const {
    target_.request_then(
        plan_.to, body,
        {options.key, options.headers, options.id, options.priority,
         plan_.listener.options.timeout},
        [respond, name = plan_.name](const message* reply, const std::exception_ptr& failure) {
          respond(failure ? response_to(failure, name)
                          : http_response{200, std::string{reply->payload()},
                                          content_type_of(reply->payload())});
        });
  }

  blueprint plan_;
  stamp stamp_;
  app& target_;
  idempotency& keys_;
};

std::string address_of(const settings& configured) {
  const auto address = configured.text("mailroom.http.address");
  return address.empty() ? "127.0.0.1:8780" : address;
}

} // namespace

front_door::front_door(app& owner)
    : server_{owner, address_of(owner.settings())}, token_{intake_token(owner.settings())},
      keys_{owner} {}

http_server::route_id front_door::open(const blueprint& plan, broker& target) {
  const auto route =
      server_.add({"POST", plan.http, token_,
                   std::bind_front(&intake_route::handle,
                                   std::make_shared<intake_route>(plan, target, keys_))});
  log::info(fmt::format("{}: listening on http://{}{}", plan.name, server_.address(), plan.http));
  return route;
}

} // namespace mailroom::cli
