#include "operations/console_api.hpp"

#include "operations/figures.hpp"

#include <mailroom/app.hpp>
#include <mailroom/log.hpp>

#include <boost/json/parse.hpp>
#include <fmt/format.h>

#include <charconv>

namespace mailroom::detail {
namespace {

namespace json = boost::json;

constexpr std::size_t largest_order = 1 << 20;

std::string field_or_empty(const form_fields& query, std::string_view name) {
  const auto found = query.find(name);
  return found != query.end() ? found->second : "";
}

std::int64_t count_in(std::string_view name, std::string_view text) {
  std::int64_t count = -1;
  const auto [end, failed] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (failed != std::errc{} || end != text.data() + text.size() || count < 0)
    throw usage_error{fmt::format("'{}' must be a whole number", name)};
  return count;
}

/// The app would fill in a placeholder, and so show a setting or a variable to the caller.
std::string_view plain_name(std::string_view what, std::string_view given) {
  if (given.empty() || given.find("${") != std::string_view::npos)
    throw usage_error{fmt::format("give the name of a {0} as '{0}'", what)};
  return given;
}

} // namespace

/// The JSON object of an action. Each member throws usage_error for a value of another type.
class console_api::order {
public:
  explicit order(const json::value& given) : members_{given.if_object()} {
    if (members_ == nullptr)
      throw usage_error{"the body, and each of its 'letters', must be a JSON object"};
  }

  /// Null if it is missing or null.
  const json::value* find(std::string_view name, json::kind wanted) const {
    const auto* found = members_->if_contains(name);
    if (found == nullptr || found->is_null())
      return nullptr;
    if (found->kind() != wanted)
      throw usage_error{
          fmt::format("'{}' must be a JSON {}", name, std::string_view{json::to_string(wanted)})};
    return found;
  }

  std::string text(std::string_view name) const {
    const auto* found = find(name, json::kind::string);
    return found != nullptr ? std::string{found->get_string()} : "";
  }

  /// So that a misspelt filter cannot widen a purge.
  void allow_only(std::initializer_list<std::string_view> names) const {
    for (const auto& next : *members_)
      if (std::ranges::count(names, std::string_view{next.key()}) == 0)
        throw usage_error{fmt::format("'{}' is not one of: {}", std::string_view{next.key()},
                                      fmt::join(names, ", "))};
  }

private:
  const json::object* members_;
};

console_api::console_api(app& owner, const gate& guard, answer_desk& readers, sampler& looks)
    : app_{owner}, gate_{guard}, readers_{readers}, sampler_{looks},
      walker_{*runtime_of(owner), readers, [&looks] { looks.hurry(); }} {}

void console_api::start() {
  actions_.start(*runtime_of(app_), "actions");
  walker_.start();
}

void console_api::add_routes(http_server& server) {
  add_read(server, "/api/status", [this](const auto&) { return sampler_.status(); });
  add_read(server, "/api/overview",
           [this](const auto&) { return errand{[this] { return sampler_.overview(); }}; });
  add_read(server, "/api/history", [this](const form_fields& query) {
    return sampler_.history(field_or_empty(query, "destination"), field_or_empty(query, "group"));
  });
  add_read(server, "/api/dead/errors", [this](const form_fields& query) {
    return walker_.read(destination(field_or_empty(query, "destination")), "errors",
                        error_survey());
  });
  add_read(server, "/api/dead/letters", std::bind_front(&console_api::list_letters, this));
  add_read(server, "/api/dead/letter", [this](const form_fields& query) {
    const letter_name name{field_or_empty(query, "id"), field_or_empty(query, "group"),
                           field_or_empty(query, "digest")};
    return walker_.read(destination(field_or_empty(query, "destination")),
                        fmt::format("letter {} {} {}{}{}", name.id.size(), name.group.size(),
                                    name.id, name.group, name.digest),
                        letter_lookup(name), name);
  });
  add_read(server, "/api/task", [this](const form_fields& query) {
    return errand{
        [this, id = count_in("id", field_or_empty(query, "id"))] { return walker_.task(id); }};
  });

  using action = letter_walker::action;
  add_action(server, "/api/dead/replay",
             std::bind_front(&console_api::remove_letters, this, action::replay));
  add_action(server, "/api/dead/purge",
             std::bind_front(&console_api::remove_letters, this, action::purge));
  add_action(server, "/api/task/cancel", [this](const order& given) {
    const auto* id = given.find("id", json::kind::int64);
    return walker_.cancel(id != nullptr ? id->get_int64() : 0);
  });
  add_action(server, "/api/pause", std::bind_front(&console_api::set_paused, this, true));
  add_action(server, "/api/resume", std::bind_front(&console_api::set_paused, this, false));
  add_action(server, "/api/send", std::bind_front(&console_api::send, this));
}

void console_api::add_read(http_server& server, std::string path,
                           std::function<errand(const form_fields&)> begin) {
  server.add({.method = "GET",
              .path = std::move(path),
              .handle =
                  [this, begin = std::move(begin)](const http_request& request,
                                                   const http_responder& respond) {
                    try {
                      readers_.add(begin(fields_of(request.query)), respond);
                    } catch (const usage_error& cause) {
                      respond(hardened(http_error(400, readable(cause.what()))));
                    }
                  },
              .screen = std::bind_front(&gate::screen_read, &gate_),
              .largest_body = 0});
}

void console_api::add_action(http_server& server, std::string path,
                             std::function<http_response(const order&)> act) {
  server.add({.method = "POST",
              .path = std::move(path),
              .handle =
                  [this, act = std::move(act)](http_request request, http_responder respond) {
                    actions_.add({[act, body = std::move(request.body)] {
                                   boost::system::error_code failed;
                                   const auto parsed = json::parse(body, failed);
                                   if (failed)
                                     throw usage_error{"the body is not JSON: " + failed.message()};
                                   return act(order{parsed});
                                 }},
                                 std::move(respond));
                  },
              .screen = std::bind_front(&gate::screen_action, &gate_),
              .largest_body = largest_order});
}

std::string console_api::destination(std::string_view given) const {
  return runtime_of(app_)->checks.destination(plain_name("destination", given));
}

errand console_api::list_letters(const form_fields& query) {
  const letter_query wanted{field_or_empty(query, "kind"), field_or_empty(query, "search")};
  const auto skip = query.contains("skip") ? count_in("skip", field_or_empty(query, "skip")) : 0;
  return walker_.read(
      destination(field_or_empty(query, "destination")),
      fmt::format("letters {} {} {}{}", skip, wanted.kind.size(), wanted.kind, wanted.search),
      letter_listing(wanted, static_cast<std::size_t>(skip)));
}

http_response console_api::remove_letters(letter_walker::action what, const order& given) {
  given.allow_only({"destination", "kind", "search", "letters", "all"});
  letter_query wanted{given.text("kind"), given.text("search")};
  const auto* letters = given.find("letters", json::kind::array);
  if (letters != nullptr)
    for (const auto& next : letters->get_array())
      ++wanted
            .named[{order{next}.text("id"), order{next}.text("group"), order{next}.text("digest")}];
  const auto* all = given.find("all", json::kind::bool_);
  const bool is_all = all != nullptr && all->get_bool();
  if (wanted.named.empty() &&
      (letters != nullptr || (wanted.kind.empty() && wanted.search.empty() && !is_all)))
    throw usage_error{"say which dead letters, with 'kind', 'search', 'letters' or 'all': true"};
  const auto number =
      walker_.begin_task(what, destination(given.text("destination")), std::move(wanted));
  return json_response({{"task", number}}, 202);
}

http_response console_api::set_paused(bool paused, const order& given) {
  const auto name = destination(given.text("destination"));
  const std::string group{plain_name("group", given.text("group"))};
  (fleet{app_}.*(paused ? &fleet::pause : &fleet::resume))(name, group);
  log::info(fmt::format("the console has {} {}/{}", paused ? "paused" : "resumed", name, group));
  sampler_.hurry();
  return json_response({});
}

http_response console_api::send(const order& given) {
  given.allow_only({"destination", "payload", "key", "headers"});
  send_options options{.key = given.text("key")};
  if (const auto* headers = given.find("headers", json::kind::object))
    for (const auto& next : headers->get_object())
      options.headers.emplace(next.key(), order{*headers}.text(next.key()));
  const auto id = app_.send(destination(given.text("destination")), given.text("payload"), options);
  sampler_.hurry();
  return json_response({{"id", id}});
}

} // namespace mailroom::detail
