#include "schema.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <array>

namespace mailroom::sql {
namespace {

struct step {
  std::int64_t version;
  statement sql;
};

// A released step never changes: add steps with the next version. docs/formats.md explains the
// tables, and which changes need no new version.
constexpr std::array steps{
    step{1, "CREATE TABLE mailroom_schema (version BIGINT NOT NULL PRIMARY KEY){table}"},
    step{1, R"(CREATE TABLE mailroom_destinations (
  id {serial_key},
  name {name} NOT NULL UNIQUE,
  next_position BIGINT NOT NULL DEFAULT 0,
  next_offset BIGINT NOT NULL DEFAULT 0,
  special_end BIGINT NOT NULL DEFAULT 0,
  kept BIGINT NOT NULL DEFAULT 0,
  trimmed_to BIGINT NOT NULL DEFAULT 0,
  retrim_at BIGINT NOT NULL DEFAULT 0){table})"},
    step{1, R"(CREATE TABLE mailroom_chunks (
  destination_id BIGINT NOT NULL,
  last_position BIGINT NOT NULL,
  first_position BIGINT NOT NULL,
  byte_offset BIGINT NOT NULL,
  byte_size BIGINT NOT NULL,
  specials BIGINT NOT NULL,
  stored_at BIGINT NOT NULL,
  records {bytes} NOT NULL,
  PRIMARY KEY (destination_id, last_position)){table})"},
    step{1, "{tune_chunks}"},
    step{1, R"(CREATE TABLE mailroom_groups (
  id {serial_key},
  destination_id BIGINT NOT NULL,
  name {name} NOT NULL,
  first_position BIGINT NOT NULL,
  next_position BIGINT NOT NULL,
  next_special BIGINT NOT NULL,
  next_slice BIGINT NOT NULL,
  expired BIGINT NOT NULL DEFAULT 0,
  abandoned_at BIGINT NOT NULL,
  UNIQUE (destination_id, name)){table})"},
    step{1, R"(CREATE TABLE mailroom_slices (
  group_id BIGINT NOT NULL,
  id BIGINT NOT NULL,
  state BIGINT NOT NULL,
  urgency BIGINT NOT NULL,
  first_position BIGINT NOT NULL,
  key_chain BIGINT NOT NULL,
  due_at BIGINT NOT NULL,
  attempt BIGINT NOT NULL,
  lapses BIGINT NOT NULL,
  deaths BIGINT NOT NULL,
  messages BIGINT NOT NULL,
  positions {bytes} NOT NULL,
  PRIMARY KEY (group_id, id)){keyed_table})"},
    step{1, "{tune_slices}"},
    // No two indexes start alike, so a planner that knows nothing of the table cannot mix them up.
    step{1, "CREATE INDEX mailroom_slices_state ON mailroom_slices "
            "(state, group_id, urgency, first_position)"},
    step{1, "CREATE INDEX mailroom_slices_chain ON mailroom_slices "
            "(key_chain, group_id, first_position)"},
    step{1, "CREATE INDEX mailroom_slices_due ON mailroom_slices (due_at){only_due}"},
    // SQLite would take a blob for a destination, which no search by name could find.
    step{1, R"(CREATE TABLE mailroom_outbox (
  id {serial_key},
  destination {name} NOT NULL,
  packed BIGINT NOT NULL DEFAULT 0,
  created_at BIGINT NOT NULL DEFAULT ({now}),
  message_id {name} NOT NULL DEFAULT ({new_id}),
  message_key {text} NOT NULL DEFAULT (''),
  headers {text} NOT NULL DEFAULT (''),
  payload {bytes} NOT NULL,
  CONSTRAINT mailroom_destination_is_trimmed_text
    CHECK (destination <> '' AND destination = TRIM(destination))){table})"},
    step{1, "CREATE INDEX mailroom_outbox_order ON mailroom_outbox (destination, id)"},
    step{1, "{tune_outbox}"},
    step{1, R"(CREATE TABLE mailroom_outbox_leases (
  name {name} NOT NULL PRIMARY KEY,
  holder BIGINT NOT NULL DEFAULT 0,
  held_until BIGINT NOT NULL DEFAULT 0){keyed_table})"},
    step{1, R"(CREATE TABLE mailroom_inbox (
  id BIGINT NOT NULL PRIMARY KEY,
  expires_at BIGINT NOT NULL,
  entries {bytes} NOT NULL){keyed_table})"},
    step{1, "CREATE INDEX mailroom_inbox_expiry ON mailroom_inbox (expires_at)"},
    step{1, R"(CREATE TABLE mailroom_steps (
  id {serial_key},
  destination {name} NOT NULL,
  group_name {name} NOT NULL,
  subject {short_bytes} NOT NULL,
  name {short_bytes} NOT NULL,
  writer BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  result {bytes} NOT NULL,
  UNIQUE (subject, destination, group_name, name)){table})"},
    step{1, "CREATE INDEX mailroom_steps_expiry ON mailroom_steps (expires_at)"},
    step{1, R"(CREATE TABLE mailroom_kv (
  id BIGINT NOT NULL PRIMARY KEY,
  expires_at BIGINT NOT NULL,
  entries {bytes} NOT NULL){table})"},
    step{1, "CREATE INDEX mailroom_kv_expiry ON mailroom_kv (expires_at)"},
    step{1, R"(CREATE TABLE mailroom_pushes (
  id BIGINT NOT NULL PRIMARY KEY,
  expires_at BIGINT NOT NULL,
  channel {bytes} NOT NULL,
  payload {bytes} NOT NULL){table})"},
};

constexpr std::int64_t newest = steps.back().version;

void refuse_if_later(std::int64_t version, std::string_view database_name) {
  if (version > newest)
    throw needs_repair{fmt::format("{} has schema version {}, and this release of mailroom reads "
                                   "up to version {}; upgrade this program",
                                   database_name, version, newest)};
}

std::int64_t stored_version(session& link) {
  std::int64_t version = 0;
  link.run("SELECT MAX(version) FROM mailroom_schema", {},
           [&](const row& found) { version = found.integer(0); });
  return version;
}

std::int64_t readable_version(session& link, const std::string& database_name) {
  const auto version = has_schema(link) ? stored_version(link) : 0;
  refuse_if_later(version, database_name);
  return version;
}

} // namespace

bool has_schema(session& link) {
  bool exists = false;
  link.run("{has_schema}", {}, [&](const row&) { exists = true; });
  return exists;
}

void require_version(std::int64_t found) {
  refuse_if_later(found, "the database");
  if (found < newest)
    throw unavailable{"the database's schema has gone back a version; run `mailroom migrate`"};
}

void require_version(session& link) {
  require_version(stored_version(link));
}

void read_with_version(session& link, statement sql, std::span<const std::int64_t> ids,
                       const row_reader& reader) {
  std::int64_t version = ids.empty() ? newest : 0;
  link.run(sql, {any_of{ids}}, [&](const row& found) {
    version = std::max(version, found.integer(0));
    if (found.integer(0) == newest && found.integer(1) != -1)
      reader(found);
  });
  require_version(version);
}

void migrate(session& link, const database& engine) {
  link.begin(access::read);
  const bool current = readable_version(link, engine.name()) == newest;
  link.commit();
  if (current)
    return;

  link.begin(access::migrate);
  // Another process may have done the work while this one waited for the lock.
  if (const auto version = readable_version(link, engine.name()); version < newest) {
    for (const auto& next : steps)
      if (next.version > version && !engine.dialect().render(next.sql.text).empty())
        link.run(next.sql);
    link.run("INSERT INTO mailroom_schema (version) VALUES (?)", {newest});
  }
  link.commit();
}

std::string schema_script(const dialect& spelling) {
  std::string script;
  for (const auto& next : steps)
    if (const auto text = spelling.render(next.sql.text); !text.empty())
      script += text + ";\n";
  return script + fmt::format("INSERT INTO mailroom_schema (version) VALUES ({});\n", newest);
}

} // namespace mailroom::sql
