// The keys of a component.

#include "topology/keys.hpp"

#include <mailroom/error.hpp>
#include <mailroom/spelling.hpp>

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/format.h>

#include <algorithm>

namespace mailroom::cli {
namespace {

constexpr unsigned everyone = listeners | sources;

enum class shape { one, list, map, rules };

struct entry {
  typed value;
  std::string_view rest; // Of the path, below the key.
  const std::string& origin;
};

struct key {
  std::string name;
  unsigned roles;
  std::function<void(blueprint&, const entry&)> apply;
  cli::shape shape = shape::one;
  bool may_be_empty = false;
};

auto text(std::string blueprint::*member) {
  return [member](blueprint& to, const entry& given) { to.*member = given.value.text; };
}

auto list(std::vector<std::string> blueprint::*member) {
  return [member](blueprint& to, const entry& given) { (to.*member).push_back(given.value.text); };
}

template <class Map>
auto map(Map blueprint::*member) {
  return [member](blueprint& to, const entry& given) {
    (to.*member)[std::string{given.rest}] = given.value.text;
  };
}

bool is_item(std::string_view path) {
  return path.starts_with('[') && path.find(']') == path.size() - 1;
}

void set_rule_key(blueprint& to, const entry& given) {
  auto path = given.rest.substr(given.rest.find("].") + 2);
  if (!given.rest.starts_with(fmt::format("[{}]", to.route.size() - 1)))
    to.route.push_back({given.origin});
  auto& last = to.route.back();
  const auto name = take_step(path);
  const std::vector<std::string> known{"header", "field", "equals", "to", "drop"};
  const auto found =
      std::ranges::find_if(known, [&](auto& it) { return is_spelling_of(name, it); });
  if (found == known.end())
    throw usage_error{
        fmt::format("'{}' is not a key of a rule; {}", name, suggestion(name, known))};
  if (*found == "equals" && (path.empty() || is_item(path)))
    return last.equals.push_back(given.value.text);
  if (!path.empty() || given.value.text.empty())
    throw usage_error{fmt::format("a rule's {} takes one value", *found)};
  if (*found == "drop")
    last.drop = typed{"drop", given.value.text}.flag();
  else
    (*found == "header"  ? last.header
     : *found == "field" ? last.field
                         : last.to) = given.value.text;
}

std::vector<key> make_keys() {
  using b = blueprint;
  std::vector<key> keys{
      {"listen", listeners, text(&b::listen)},
      {"http", intake, text(&b::http)},
      {"cron", timer, text(&b::cron)},
      {"command", runner, list(&b::command), shape::list, true},
      {"route", router, set_rule_key, shape::rules, true},
      {"post", poster, text(&b::post)},
      {"callback", poster, text(&b::callback)},
      {"to", everyone & ~router, text(&b::to)},
      {"url", everyone, text(&b::url)},
      {"listen-url", listeners, text(&b::listen_url)},
      {"key", everyone, text(&b::key)},
      {"key-header", everyone & ~timer, text(&b::key_header)},
      {"priority", everyone, [](b& to, const entry& it) { to.priority = it.value.integer(0, 9); }},
      {"delay", everyone, [](b& to, const entry& it) { to.delay = it.value.time(); }},
      {"expires", everyone,
       [](b& to, const entry& it) { to.expires = it.value.time_above_zero(); }},
      {"reply", intake, [](b& to, const entry& it) { to.reply = it.value.flag(); }},
      {"keep-headers", intake, list(&b::keep_headers), shape::list},
      {"zone", timer, text(&b::zone)},
      {"payload", timer, [](b& to, const entry& it) { to.payload = it.value.text; }, shape::one,
       true},
      {"env", runner, map(&b::env), shape::map, true},
      {"allow", poster, list(&b::allow), shape::list},
      {"secret", poster, text(&b::secret), shape::one, true},
      {"ca-file", poster, text(&b::ca_file)},
      {"headers", poster | timer, map(&b::headers), shape::map, true},
  };
  for (const auto& option : listener_options()) {
    const auto roles = option.needs_command      ? unsigned{runner}
                       : option.key == "timeout" ? listeners | intake
                                                 : listeners;
    keys.push_back({std::string{option.key}, roles,
                    [&option](b& to, const entry& it) { option.apply(to.listener, it.value); }});
  }
  return keys;
}

const std::vector<key>& all_keys() {
  static const auto keys = make_keys();
  return keys;
}

const key* key_named(std::string_view typed) {
  const auto found = std::ranges::find_if(
      all_keys(), [&](const key& each) { return is_spelling_of(typed, each.name); });
  return found == all_keys().end() ? nullptr : &*found;
}

[[noreturn]] void refuse_key(std::string_view path) {
  const auto whole = path.substr(0, path.find('['));
  auto rest = whole;
  const auto first = take_step(rest);
  std::vector<std::string> known;
  for (const auto& each : all_keys()) {
    if (rest.empty() && is_spelling_of(first, each.name.substr(each.name.find('.') + 1)))
      throw usage_error{fmt::format("'{}' is not a key; did you mean {}?", first, each.name)};
    known.push_back(each.name);
  }
  if (rest.empty() && is_spelling_of(first, "retry"))
    throw usage_error{"retry takes a map, such as {max-attempts: 5, backoff: 10s}"};
  if (key_named(rest) != nullptr && !nearest(first, known))
    throw usage_error{fmt::format("'{}' is not a key; check the indentation, and that the "
                                  "component's name holds no '.'",
                                  first)};
  const auto typed = nearest(whole, known) || !nearest(first, known) ? whole : first;
  throw usage_error{fmt::format("'{}' is not a key; {}", typed, suggestion(typed, known))};
}

void check_shape(const key& known, std::string_view rest) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds)
      throw usage_error{fmt::format("{} takes {}", known.name, what)};
  };
  if (known.shape == shape::one)
    require(rest.empty(), "one value; put quotes around one that starts with { or [");
  else if (known.shape == shape::list)
    require(rest.empty() || is_item(rest), "a list of words; put quotes around one that has ': '");
  else if (known.shape == shape::map)
    require(!rest.empty() && rest.find('[') == std::string_view::npos, "a map: {NAME: VALUE}");
  else
    require(rest.starts_with('[') && rest.find("].") == rest.find(']') && !is_item(rest),
            "a list of rules, such as [{header: region, equals: eu, to: eu}, {to: rest}]");
}

std::string_view described(role which) {
  return which == intake   ? "an http component"
         : which == timer  ? "a cron component"
         : which == runner ? "a command"
         : which == router ? "a route"
         : which == poster ? "a post"
                           : "a bridge";
}

/// Which of the keys was written, if any.
std::string_view one_of(const blueprint& read, std::initializer_list<std::string_view> keys) {
  std::string_view found;
  for (const auto each : keys)
    if (read.has(each) && !std::exchange(found, each).empty())
      read.refuse(each, fmt::format("a component has only one of {}; split it in two",
                                    fmt::join(keys, ", ")));
  return found;
}

void check_rules(const blueprint& read) {
  for (const auto& each : read.route) {
    const auto require = [&](bool holds, std::string_view rule) {
      if (!holds)
        throw usage_error{fmt::format("{}: {}: {}", each.origin, read.name, rule)};
    };
    require(each.header.empty() || each.field.empty(),
            "a rule tests a header or a field, not both");
    require(each.equals.empty() || !each.takes_all(), "equals needs a header or a field to test");
    require(each.to.empty() == each.drop, "a rule needs either to, or drop: true");
    require(!each.takes_all() || &each == &read.route.back(),
            "this rule takes every message, so those after it get none; put it last");
  }
}

bool fits_in_path(unsigned char letter) {
  return std::isalnum(letter) != 0 ||
         std::string_view{"/-._~:@"}.find(static_cast<char>(letter)) != std::string_view::npos;
}

} // namespace

std::string suggestion(std::string_view typed, const std::vector<std::string>& known) {
  if (const auto near = nearest(typed, known))
    return fmt::format("did you mean {}?", *near);
  return fmt::format("use one of {}", fmt::join(known, ", "));
}

bool is_spelling_of(std::string_view typed, std::string_view key) {
  return relaxed(boost::to_lower_copy(std::string{typed})) == relaxed(key);
}

std::string_view take_step(std::string_view& path) {
  const auto step = path.substr(0, path.find_first_of(".["));
  path.remove_prefix(step.size());
  path.remove_prefix(path.starts_with('.') ? 1 : 0);
  return step;
}

void set_key(blueprint& to, std::string_view path, const yaml_value& value,
             const settings& configured) {
  std::string_view rest;
  const auto* known = key_named(path);
  if (known == nullptr)
    known = key_named(take_step(rest = path));
  // YAML leaves a bare heading when all that was under it is commented out.
  if (value.is_null && rest.empty() &&
      (known != nullptr ? known->shape == shape::map : is_spelling_of(path, "retry")))
    return;
  if (known == nullptr)
    refuse_key(path);
  if (value.is_null)
    throw usage_error{
        fmt::format("{} has no value; give it one, in quotes if it is null or ~", path)};
  check_shape(*known, rest);
  to.origins.try_emplace(known->name, value.origin);

  entry given{{known->name, value.text}, rest, value.origin};
  try {
    given.value.text = configured.expand(value.text);
  } catch (const usage_error& cause) {
    if (to.selected)
      throw usage_error{fmt::format("{}: {}{}", known->name, cause.what(),
                                    known->name == "command" ? "; \\${ leaves it to a shell" : "")};
    // Another machine runs this component, and only that one need know its secrets.
    if (known->shape != shape::rules)
      return;
  }
  if (given.value.text.empty() && !known->may_be_empty)
    throw usage_error{known->name + " is empty; give it a value, or leave it out"};
  if (!to.values.emplace(known->name + ' ' + std::string{rest}, given.value.text).second)
    throw usage_error{known->name + " appears twice; keep one"};
  known->apply(to, given);
}

void complete(blueprint& read) {
  const auto require = [&](bool holds, std::string_view key, std::string_view rule) {
    if (!holds)
      read.refuse(key, rule);
  };
  const auto source = one_of(read, {"listen", "http", "cron"});
  const auto action = one_of(read, {"command", "route", read.has("post") ? "post" : "callback"});
  require(!source.empty(), "", "nothing feeds this component; give it listen, http or cron");
  read.role = source == "http"      ? intake
              : source == "cron"    ? timer
              : action == "command" ? runner
              : action == "route"   ? router
              : action.empty()      ? bridge
                                    : poster;
  for (const auto& each : all_keys())
    require(!read.has(each.name) || (each.roles & read.role) != 0, each.name,
            fmt::format("{} does not apply to {}; remove it{}", each.name, described(read.role),
                        each.name == action ? ", or give it to a component that listens" : ""));

  const bool sends = read.has("to") || read.role == router;
  require(sends || !action.empty(), "",
          read.role == bridge ? "this component does nothing; give it command, route, post or to"
                              : "its messages go nowhere; give it to");
  for (const auto* key : {"url", "key", "key-header", "priority", "delay", "expires"})
    require(sends || !read.has(key), key, fmt::format("{} is for what is sent; add to", key));
  require(!read.has("key") || !read.has("key-header"), "key",
          "key and key-header both set the key");
  require(!read.expires || *read.expires > read.delay, "expires",
          "expires must be longer than delay");
  require(!read.has("callback") || read.has("allow"), "callback",
          "callback needs allow, a list of the URLs that messages may name");
  check_rules(read);

  if (read.role == intake) {
    require(read.http.empty() ||
                (read.http.starts_with('/') && std::ranges::all_of(read.http, fits_in_path)),
            "http", "http takes a plain path, such as /orders; the host is mailroom.http.address");
    require(read.has("reply") || !read.has("timeout"), "timeout", "timeout needs reply: true");
    for (const auto* key : {"delay", "expires"})
      require(!read.reply || !read.has(key), key, "with reply, timeout is the only time to set");
  }
  if (read.listener.options.group.empty() && !read.has("group"))
    read.listener.options.group = read.name;
}

} // namespace mailroom::cli
