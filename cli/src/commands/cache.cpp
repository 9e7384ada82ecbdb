#include "command.hpp"
#include "io/input.hpp"
#include "io/output.hpp"

#include <mailroom/app.hpp>

#include <fmt/core.h>

namespace mailroom::cli {
namespace {

/// A value as it is stored, which programs read as JSON.
struct stored_text {
  std::string bytes;
};

} // namespace
} // namespace mailroom::cli

template <>
struct mailroom::codec<mailroom::cli::stored_text> {
  static std::string encode(const cli::stored_text& value) { return value.bytes; }
  static cli::stored_text decode(std::string_view bytes) { return {std::string{bytes}}; }
};

namespace mailroom::cli {
namespace {

/// A command has no loader to fall back on, so it waits for the store as long as any other does.
settings patient_settings(const arguments& given) {
  auto from = given.sources();
  from.flags.emplace(from.flags.begin(), "mailroom.cache.timeout", "${mailroom.kv.timeout}");
  return settings::load(from);
}

struct named_cache {
  explicit named_cache(const arguments& given)
      : owner{patient_settings(given)}, values{owner.cache<stored_text>(given.operands[0])} {}

  app owner;
  cache<stored_text> values;
};

int get(const arguments& given) {
  const auto found = named_cache{given}.values.find(given.operands[1]);
  if (!found)
    throw error{fmt::format("the cache '{}' has no value for that key", given.operands[0])};
  print(found->bytes.ends_with('\n') ? found->bytes : found->bytes + "\n");
  return exit_success;
}

int put(const arguments& given) {
  const auto ttl = given.time("--ttl");
  const named_cache named{given};
  const auto most = named.owner.settings().integer("mailroom.limits.payload");
  named.values.put(given.operands[1],
                   {given.operands.size() > 2 ? given.operands[2] : read_input(most)}, ttl);
  return exit_success;
}

int evict(const arguments& given) {
  named_cache{given}.values.evict(given.operands[1]);
  return exit_success;
}

int clear(const arguments& given) {
  named_cache{given}.values.clear();
  return exit_success;
}

} // namespace

command cache_get_command() {
  return {
      .name = "cache get",
      .summary = "Print a cached value",
      .operands = {"NAME", "KEY"},
      .notes = "A miss prints nothing, and exits with 1.",
      .example = {"mailroom cache put prices tea 3", "mailroom cache get prices tea"},
      .run = get,
  };
}

command cache_put_command() {
  return {
      .name = "cache put",
      .summary = "Cache a value for every replica",
      .operands = {"NAME", "KEY", "[VALUE]"},
      .options = {{"--ttl", "DURATION", "The default is the cache's own"}},
      .notes = "With no VALUE, standard input is the value. Programs read it as JSON.",
      .example = {"mailroom cache put prices tea 3 --ttl 10m"},
      .run = put,
  };
}

command cache_evict_command() {
  return {
      .name = "cache evict",
      .summary = "Drop a cached value on every replica",
      .operands = {"NAME", "KEY"},
      .example = {"mailroom cache evict prices tea"},
      .run = evict,
  };
}

command cache_clear_command() {
  return {
      .name = "cache clear",
      .summary = "Drop all of a cache's values on every replica",
      .operands = {"NAME"},
      .example = {"mailroom cache clear prices"},
      .run = clear,
  };
}

} // namespace mailroom::cli
