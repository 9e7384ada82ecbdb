#include "topology/intake.hpp"

#include "io/json.hpp"
#include "io/text.hpp"

#include <mailroom/log.hpp>
#include <mailroom/trace.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <array>

namespace mailroom::cli {
namespace {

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

} // namespace

front_door::front_door(app& owner, mailroom::console& host)
    : console_{host}, token_{http_token(owner.settings(), "mailroom.http.intake-token")},
      keys_{owner} {}

http_server::route_id front_door::open(const blueprint& plan, broker& target) {
  const auto route =
      console_.server().add({"POST", plan.http, token_,
                             std::bind_front(&intake_route::handle,
                                             std::make_shared<intake_route>(plan, target, keys_))});
  log::info(fmt::format("{}: listening on {}{}", plan.name, console_.server().url(), plan.http));
  return route;
}

} // namespace mailroom::cli
