#include "topology/flow.hpp"

#include "io/text.hpp"
#include "topology/idempotency.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace mailroom::cli {
namespace {

using path = std::vector<const blueprint*>;

std::string shown(const place& at) {
  return at.broker.empty() ? at.destination : fmt::format("{} on {}", at.destination, at.broker);
}

struct graph {
  explicit graph(const topology& plan) {
    for (const auto& each : plan.components) {
      if (!each.listen.empty())
        listeners[each.source()].push_back(&each);
      for (auto& target : each.targets())
        fed.insert(std::move(target));
    }
  }

  const path& listeners_of(const place& at) const {
    static const path none;
    const auto found = listeners.find(at);
    return found != listeners.end() ? found->second : none;
  }

  std::map<place, path> listeners;
  std::set<place> fed;
};

/// Finds a loop that passes none of the roles in `avoided`.
class loop_finder {
public:
  loop_finder(const graph& flow, unsigned avoided) : flow_{flow}, avoided_{avoided} {}

  path find() {
    for (const auto& [start, listeners] : flow_.listeners)
      if (visit(start))
        break;
    return trail_;
  }

private:
  bool visit(const place& at) {
    if (const auto again = std::ranges::find(trail_, at, &blueprint::source); again != trail_.end())
      return trail_.erase(trail_.begin(), again), true;
    if (at.broker == "?" || !seen_.insert(at).second)
      return false;
    for (const auto* next : flow_.listeners_of(at)) {
      const bool has_choice = next->role == router && !next->route.front().takes_all();
      if ((avoided_ & (next->role != router || has_choice ? next->role : bridge)) != 0)
        continue;
      trail_.push_back(next);
      if (std::ranges::any_of(next->targets(), [this](const place& to) { return visit(to); }))
        return true;
      trail_.pop_back();
    }
    return false;
  }

  const graph& flow_;
  unsigned avoided_;
  std::set<place> seen_;
  path trail_;
};

std::string shown(const path& loop) {
  std::string text;
  for (const auto* each : loop)
    text += fmt::format("{} -> ({}) -> ", shown(each->source()), each->name);
  return text + shown(loop.front()->source());
}

/// A message can leave a loop only if one component changes it and another chooses its way.
void check_loops(topology& plan, const graph& flow) {
  for (const unsigned avoided : {unsigned{router}, runner | poster})
    if (const auto loop = loop_finder{flow, avoided}.find(); !loop.empty())
      loop.back()->refuse(
          loop.back()->role == router ? "route" : "to",
          fmt::format("messages would loop for ever: {}; send them elsewhere", shown(loop)));
  if (const auto loop = loop_finder{flow, 0}.find(); !loop.empty())
    plan.warnings.push_back(fmt::format("{}: there is a loop, which only its route can end: {}",
                                        loop.front()->origin, shown(loop)));
}

void check_paths(const topology& plan) {
  std::map<std::string, std::string> owners;
  for (const auto& each : plan.components)
    if (const auto [first, is_new] = owners.emplace(each.http, each.name);
        !is_new && !each.http.empty())
      each.refuse("http",
                  fmt::format("{} already serves {}; change one path", first->second, each.http));
}

/// Quick for names that are far apart, since every pair is tried.
bool within_edits(std::string_view one, std::string_view other, int edits) {
  const auto [rest, other_rest] = std::ranges::mismatch(one, other);
  one = {rest, one.end()};
  other = {other_rest, other.end()};
  if (one.empty() || other.empty())
    return std::ssize(one) + std::ssize(other) <= edits;
  return edits > 0 && (within_edits(one.substr(1), other.substr(1), edits - 1) ||
                       within_edits(one.substr(1), other, edits - 1) ||
                       within_edits(one, other.substr(1), edits - 1));
}

/// Either end alone may be another program's business. Two ends that nearly meet are a slip.
void warn_of_near_misses(topology& plan, const graph& flow) {
  for (const auto& [source, listeners] : flow.listeners) {
    if (flow.fed.contains(source) || holds_dead_letters(source.destination))
      continue;
    const auto near = std::ranges::find_if(flow.fed, [&, &from = source](const place& target) {
      return target.broker == from.broker && from.destination.size() > 4 &&
             within_edits(target.destination, from.destination, 2) &&
             !flow.listeners.contains(target);
    });
    if (near != flow.fed.end())
      plan.warnings.push_back(fmt::format("{}: {}: nothing here sends to {}; did you mean {}?",
                                          listeners.front()->origins.at("listen"),
                                          listeners.front()->name, source.destination,
                                          near->destination));
  }
}

bool has_shared_database(const settings& configured) {
  const auto origin = configured.describe("mailroom.db.url").origin;
  return origin == "default" ? configured.address("mailroom.messaging.url").scheme == "sqlite"
                             : !origin.starts_with("unusable");
}

/// An intake sends a key's message again if it could not tell, or remember, that it was sent.
void deduplicate_after_intakes(topology& plan) {
  std::set<place> taken_in;
  for (const auto& each : plan.components)
    if (each.role == intake)
      taken_in.insert({each.to_broker, each.to});
  const bool is_local = plan.settings.address("mailroom.messaging.url").scheme == "memory";
  for (auto& each : plan.components) {
    if (each.listen.empty() || each.has("deduplicate") || !taken_in.contains(each.source()))
      continue;
    if (each.listen_broker.empty() && has_shared_database(plan.settings)) {
      each.listener.options.deduplicate = true;
      each.values["deduplicate "] = "true";
    } else if (!is_local && !shares_answers(plan.settings) && each.selected) {
      plan.warnings.push_back(
          fmt::format("{}: {}: an Idempotency-Key that is repeated after a restart, or to another "
                      "replica, will "
                      "be handled again; set mailroom.db.url, or write deduplicate: false",
                      each.origin, each.name));
    }
  }
}

std::string condition_of(const rule& each) {
  if (each.takes_all())
    return "otherwise";
  return fmt::format(
      "{} {}{} {}", each.header.empty() ? "field" : "header", each.header, each.field,
      each.equals.empty() ? "is set" : fmt::format("= {}", fmt::join(each.equals, " or ")));
}

/// Arguments, and the paths of URLs, may be secret.
std::string summary_of(const blueprint& each) {
  switch (each.role) {
  case intake:
    return fmt::format("POST {}{}", each.http, each.reply ? ", waits for the reply" : "");
  case timer:
    return fmt::format("cron {}{}{}", each.cron, each.zone.empty() ? "" : " in ", each.zone);
  case runner:
    return fmt::format("{} {}{}", each.listener.stream ? "stream" : "command",
                       each.command.empty() ? "?" : each.command.front(),
                       each.listener.options.concurrency > 1
                           ? fmt::format(" x{}", each.listener.options.concurrency)
                           : "");
  case poster: {
    if (!each.callback.empty())
      return "post to the URL in " + each.callback;
    auto host = each.post.substr(0, each.post.find_first_of("/?#", each.post.find("//") + 2));
    return "post to " + host.substr(host.find_last_of("/@") + 1);
  }
  default:
    return each.role == router ? "route" : "bridge";
  }
}

class drawing {
public:
  explicit drawing(const graph& flow) : flow_{flow} {}

  std::string text;

  bool has_drawn(const place& at) const { return drawn_.contains(at); }

  void add(const blueprint& each, const std::string& lead, const std::string& indent) {
    const auto label = fmt::format("{}{}: {}{}", lead, each.name, summary_of(each),
                                   each.selected ? "" : " (not run here)");
    if (!each.to.empty())
      return add(place{each.to_broker, each.to}, label + " -> ", indent);
    line(label);
    for (const auto& choice : each.route) {
      const bool last = &choice == &each.route.back();
      const auto branch = indent + (last ? "└─ " : "├─ ") + condition_of(choice) + " -> ";
      if (choice.drop)
        line(branch + "dropped");
      else
        add(place{each.to_broker, choice.to}, branch, indent + (last ? "   " : "│  "));
    }
  }

  void add(const place& at, const std::string& lead, const std::string& indent) {
    const auto& listeners = flow_.listeners_of(at);
    if (!listeners.empty() && !drawn_.insert(at).second)
      return line(lead + shown(at) + " (as above)");
    line(lead + shown(at));
    for (const auto* next : listeners) {
      const bool last = next == listeners.back();
      add(*next, indent + (last ? "└─ " : "├─ "), indent + (last ? "   " : "│  "));
    }
  }

private:
  void line(const std::string& content) { text += printable(content) + '\n'; }

  const graph& flow_;
  std::set<place> drawn_;
};

} // namespace

void check_flow(topology& plan) {
  const graph flow{plan};
  check_paths(plan);
  check_loops(plan, flow);
  warn_of_near_misses(plan, flow);
  deduplicate_after_intakes(plan);
}

std::string draw_flow(const topology& plan) {
  const graph flow{plan};
  drawing tree{flow};
  for (const auto& each : plan.components)
    if (each.listen.empty())
      tree.add(each, "", "");
  // What is fed from outside, then any loop that only the outside can enter.
  for (const bool in_loop : {false, true})
    for (const auto& each : plan.components)
      if (!each.listen.empty() && !tree.has_drawn(each.source()) &&
          (in_loop || !flow.fed.contains(each.source())))
        tree.add(each.source(), "", "");
  return tree.text;
}

} // namespace mailroom::cli
