#include "transport/layout.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::redis {
namespace {

#include "lua_sources.hpp"

constexpr std::string_view versioned = "mailroom:1:";

struct lua_module {
  std::string_view name;
  std::string_view source;
};

/// Redis has no `require`, so the modules go first, each after those that it needs.
script bundle(std::string_view first_line, std::initializer_list<lua_module> modules,
              std::string_view main) {
  auto text = fmt::format("{}\nlocal modules = {{}}\n"
                          "local function require(name) return modules[name] end\n",
                          first_line);
  for (const auto& [name, source] : modules)
    text += fmt::format("modules.{} = (function()\n{}end)()\n", name, source);
  return script{text.append(main)};
}

const script& main_script() {
  // It must run on a server that is full, since only listeners can make room.
  static const auto bundled = bundle("#!lua flags=allow-oom",
                                     {{"store", store_lua},
                                      {"groups", groups_lua},
                                      {"backlog", backlog_lua},
                                      {"clock", clock_lua},
                                      {"leases", leases_lua},
                                      {"fetch", fetch_lua},
                                      {"retention", retention_lua},
                                      {"repair", repair_lua},
                                      {"status", status_lua}},
                                     main_lua);
  return bundled;
}

const script& publish_script() {
  static const auto bundled = bundle("#!lua", {{"store", store_lua}}, publish_lua);
  return bundled;
}

} // namespace

// Channels know nothing of database numbers, so their names must.
layout::layout(const std::string& database, const transports::terms& terms)
    : channel_prefix_{fmt::format("{}wake:{}:", versioned, database)},
      lease_time_{std::to_string(terms.lease.count())} {}

// Like every key of ours, it has a character that no destination's name can have.
std::string layout::registry() {
  return fmt::format("{}{{destinations}}", versioned);
}

std::string layout::key(std::string_view destination, std::string_view job) {
  return fmt::format("{}{{{}}}:{}", versioned, destination, job);
}

std::string layout::channel(std::string_view destination) const {
  return channel_prefix_ + std::string{destination};
}

std::string_view layout::destination_of(std::string_view channel) const {
  return channel.substr(std::min(channel_prefix_.size(), channel.size()));
}

// The second key is the prefix of all the others, and never exists. While its slot migrates a
// cluster therefore answers TRYAGAIN at once, and no script fails halfway on a key that has moved.
request& layout::call(request& on, const script& called, std::string_view operation) const {
  return on.call(called).add({"2", on.keep(on.key()), on.keep(key(on.key(), "")), operation,
                              on.keep(channel(on.key())), lease_time_});
}

request& layout::call(request& on, std::string_view operation) const {
  return call(on, main_script(), operation);
}

request layout::calling(std::string_view destination, std::string_view operation) const {
  request made{std::string{destination}};
  call(made, operation);
  return made;
}

request layout::publishing(std::string_view destination) const {
  request made{std::string{destination}};
  call(made, publish_script(), "publish");
  return made;
}

void layout::add_group(request& to, const transports::group_spec& group) {
  constexpr std::int64_t far_future = 1LL << 50;
  to.add(group.name)
      .add_number(std::clamp<std::int64_t>(group.from.time_since_epoch().count(), 0, far_future))
      .add(group.temporary ? "1" : "0");
}

} // namespace mailroom::redis
