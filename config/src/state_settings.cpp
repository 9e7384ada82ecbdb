#include "core_settings.hpp"

#include "spring.hpp"
#include "text.hpp"

namespace mailroom::detail {
namespace {

constexpr std::chrono::seconds second{1};

std::optional<derived_default> default_store(const setting_reader& read) {
  if (auto redis = spring_redis(read))
    return redis;
  const auto messaging = read("mailroom.messaging.url").value_or("");
  const auto scheme = lower(trim(messaging.substr(0, messaging.find(':'))));
  if (scheme == "redis" || scheme == "rediss")
    return derived_default{messaging, "mailroom.messaging.url"};
  return std::nullopt;
}

std::optional<derived_default> spring_cache_ttl(const setting_reader& read) {
  constexpr auto name = "spring.cache.redis.time-to-live";
  const auto value = read(name);
  return value ? std::optional{derived_default{*value, name}} : std::nullopt;
}

} // namespace

std::vector<setting> state_settings() {
  const setting ttl{.name = "mailroom.cache.ttl",
                    .type = setting_type::duration,
                    .default_value = "unlimited",
                    .derive = spring_cache_ttl,
                    .derived_from = "`spring.cache.redis.time-to-live`",
                    .allows_unlimited = true,
                    .aliases = {{"cn1.cache.ttl", second}},
                    .help = "How long a cached value is kept. 0 is also until it is evicted."};
  return {
      {.name = "mailroom.kv.url",
       .type = setting_type::url,
       .default_value = "db:",
       .derive = default_store,
       .derived_from = "`spring.data.redis.*`, else a Redis `mailroom.messaging.url`",
       .aliases = {{"cn1.kv.url"}},
       .help = "Where the state that replicas share is kept."},
      {.name = "mailroom.kv.namespace", .help = "Keeps deployments that use one store apart."},
      {.name = "mailroom.kv.timeout",
       .type = setting_type::duration,
       .default_value = "5s",
       .at_least = "1ms",
       .aliases = {{"cn1.kv.timeout"}},
       .help = "How long a call may wait for the store."},
      ttl,
      override_of(ttl, "mailroom.cache.<name>.ttl"),
      {.name = "mailroom.cache.timeout",
       .type = setting_type::duration,
       .default_value = "1s",
       .at_least = "1ms",
       .help = "How long a cache waits for the store before it runs the loader."},
      {.name = "mailroom.cache.max-local-size",
       .type = setting_type::size,
       .default_value = "16MiB",
       .help = "The most bytes that each cache copies into a process."},
      {.name = "mailroom.session.store",
       .type = setting_type::choice,
       .default_value = "kv",
       .choices = {"kv", "redis", "db", "memory"},
       .aliases = {{"cn1.session.store"}},
       .help = "Where sessions are kept. `redis` is `kv`, which must then be Redis."},
      {.name = "mailroom.session.namespace",
       .aliases = {{"cn1.session.namespace"}},
       .help = "Programs with the same one share sessions. If empty, `mailroom.application.name`."},
      {.name = "mailroom.session.timeout",
       .type = setting_type::duration,
       .default_value = "30m",
       .at_least = "1ms",
       .aliases = {{"cn1.session.timeout", second}},
       .help = "How long a session may be idle."},
      {.name = "mailroom.session.absolute-timeout",
       .type = setting_type::duration,
       .default_value = "24h",
       .at_least = "1ms",
       .help = "How long a session may last, from its start or from signing in."},
      {.name = "mailroom.session.cookie",
       .default_value = "mailroom_session",
       .aliases = {{"cn1.session.cookie"}},
       .help = "The name of the session's cookie."},
      {.name = "mailroom.session.same-site",
       .type = setting_type::choice,
       .default_value = "Lax",
       .choices = {"Lax", "Strict", "None"},
       .aliases = {{"cn1.session.same-site"}},
       .help = "The cookie's SameSite attribute."},
      {.name = "mailroom.session.secure",
       .type = setting_type::choice,
       .default_value = "true",
       .choices = {"true", "false", "auto"},
       .aliases = {{"cn1.session.secure"}},
       .help = "Whether the cookie is Secure. With `auto`, if the request came over TLS."},
      {.name = "mailroom.limiter.timeout",
       .type = setting_type::duration,
       .default_value = "50ms",
       .at_least = "1ms",
       .help = "How long a rate limit or a quota waits for the store before it decides alone."},
      {.name = "mailroom.limiter.trusted-proxies",
       .help = "The addresses and CIDR ranges whose X-Forwarded-For counts, with commas between."},
      {.name = "mailroom.lock.lease",
       .type = setting_type::duration,
       .default_value = "30s",
       .at_least = "100ms",
       .help = "How long a dead process keeps a lock, or a schedule's turn, from its peers."},
      {.name = "mailroom.mirror.refresh",
       .type = setting_type::duration,
       .default_value = "30s",
       .at_least = "10ms",
       .help = "How often a mirror reads the store when no push has come."},
      {.name = "mailroom.cluster.replicas",
       .type = setting_type::integer,
       .default_value = "1",
       .at_least = "1",
       .help = "How many replicas run. Above 1, state that is local to a host fails the start."},
      {.name = "mailroom.cluster.shared-state-check.mode",
       .type = setting_type::choice,
       .default_value = "auto",
       .choices = {"auto", "off", "warn", "fail"},
       .help =
           "What local state leads to. `auto` fails if replicas are set, and warns if inferred."},
      {.name = "mailroom.cluster.shared-state-check.fail-health",
       .type = setting_type::flag,
       .default_value = "false",
       .help = "Whether that warning also makes health report down."},
  };
}

} // namespace mailroom::detail
