#include "state/names.hpp"
#include "state/shared_state.hpp"
#include "state/store_link.hpp"

#include <mailroom/detail/varint.hpp>
#include <mailroom/error.hpp>
#include <mailroom/sessions.hpp>

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

constexpr std::size_t id_bytes = 24;

bool is_id(std::string_view text) {
  return text.size() == 2 * id_bytes &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string cookie_name(const settings& from) {
  auto name = from.text("mailroom.session.cookie");
  if (name.empty() || escaped(name) != name || name.find(':') != std::string::npos)
    throw usage_error{"mailroom.session.cookie is not a cookie's name; use letters, digits, '.', "
                      "'_' and '-'"};
  return name;
}

} // namespace

/// A signed-in session holds its user's epoch, and lives only while the user's entry has the same.
/// So one write ends all of them, even one that is being rotated.
class session_core {
public:
  session_core(std::shared_ptr<store_link> link, std::string space, const settings& from)
      : cookie{cookie_name(from)}, link_{std::move(link)}, space_{std::move(space)},
        users_space_{space_ + "/users"}, idle_{from.time("mailroom.session.timeout")},
        longest_{from.time("mailroom.session.absolute-timeout")},
        same_site_{from.text("mailroom.session.same-site")},
        secure_{from.text("mailroom.session.secure")} {}

  session create(std::string_view user) {
    session made;
    sign_in(made, user);
    add(made);
    return made;
  }

  std::optional<session> find(std::string_view id) {
    auto found = load(id);
    return found ? std::optional{std::move(found->content)} : std::nullopt;
  }

  /// A write only ever replaces the value that was read, so it cannot revive an ended session.
  bool save(session& changed, bool rotates, std::optional<std::string_view> user) {
    for (;;) {
      auto stored = load(changed.id_);
      if (!stored)
        return false;
      auto& merged = stored->content;
      for (const auto& [name, value] : changed.changes_) {
        if (value)
          merged.attributes_[name] = *value;
        else
          merged.attributes_.erase(name);
      }
      if (user)
        sign_in(merged, *user);
      if (rotates || !changed.changes_.empty()) {
        auto write = writing(merged);
        write.expected = std::move(stored->bytes);
        if (rotates)
          write.value.reset();
        if (!link_->run(std::move(write)).applied)
          continue;
      }
      if (rotates)
        add(merged);
      changed = std::move(merged);
      return true;
    }
  }

  void end(std::string_view id) {
    if (is_id(id))
      erase(space_, id);
  }

  void end_all(std::string_view user) { erase(users_space_, user); }

  std::string set_cookie(std::string_view id, bool over_tls) const {
    // Browsers drop a cookie with SameSite=None unless it is Secure.
    const bool secure =
        secure_ == "true" || (secure_ == "auto" && over_tls) || same_site_ == "None";
    return fmt::format("{}={}; Path=/; HttpOnly{}; SameSite={}{}", cookie, id,
                       secure ? "; Secure" : "", same_site_, id.empty() ? "; Max-Age=0" : "");
  }

  const std::string cookie;

private:
  struct stored_session {
    session content;
    std::string bytes;
  };

  void erase(const std::string& space, std::string_view key) {
    link_->run(
        {.action = kv_action::write, .space = space, .key = std::string{key}, .durable = true});
  }

  void sign_in(session& whose, std::string_view user) {
    whose.user_ = user;
    whose.user_epoch_.clear();
    whose.ends_at_ = wall_now() + longest_;
    while (!user.empty() && whose.user_epoch_.empty()) {
      // The read makes an epoch that is there last as long as this session may.
      auto seen = link_->run({kv_action::read, users_space_, whose.user_, {}, longest_});
      if (!seen.found) {
        seen = link_->run(
            {kv_action::write, users_space_, whose.user_, random_token(8), longest_, true});
        seen.found = seen.applied ? seen.value : std::nullopt;
      }
      whose.user_epoch_ = seen.found.value_or("");
    }
  }

  void add(session& made) {
    made.id_ = random_token(id_bytes);
    link_->run(writing(made));
  }

  kv_operation writing(const session& content) const {
    std::string bytes;
    put_varint(bytes, content.ends_at_.time_since_epoch().count());
    put_sized(bytes, content.user_);
    put_sized(bytes, content.user_epoch_);
    for (const auto& [name, value] : content.attributes_) {
      put_sized(bytes, name);
      put_sized(bytes, value);
    }
    return {.action = kv_action::write,
            .space = space_,
            .key = content.id_,
            .value = std::move(bytes),
            .lifetime = std::min(idle_, longest_),
            .conditional = true,
            .durable = true};
  }

  std::optional<stored_session> load(std::string_view id) {
    if (!is_id(id))
      return std::nullopt;
    auto bytes =
        link_->run({kv_action::read, space_, std::string{id}, {}, std::min(idle_, longest_)}).found;
    if (!bytes)
      return std::nullopt;

    session content;
    std::string_view rest = *bytes;
    content.id_ = id;
    content.ends_at_ += duration{static_cast<std::int64_t>(take_varint(rest).value_or(0))};
    content.user_ = take_sized(rest).value_or("");
    content.user_epoch_ = take_sized(rest).value_or("");
    while (const auto name = take_sized(rest))
      content.attributes_.emplace(*name, take_sized(rest).value_or(""));

    if (wall_now() < content.ends_at_ &&
        (content.user_.empty() ||
         link_->run({kv_action::read, users_space_, content.user_}).found == content.user_epoch_))
      return stored_session{std::move(content), std::move(*bytes)};
    erase(space_, id);
    return std::nullopt;
  }

  std::shared_ptr<store_link> link_;
  std::string space_;
  std::string users_space_;
  duration idle_;
  duration longest_;
  std::string same_site_;
  std::string secure_;
};

sessions open_sessions(shared_state& state) {
  const auto& from = state.settings;
  auto link = state.entries(
      state.use({"sessions", "a user who signed in on one replica is a stranger to the others",
                 true, kept_in::session_store}));
  return sessions{state.one<session_core>("sessions", [&] {
    auto scope = from.text("mailroom.session.namespace");
    if (scope.empty())
      scope = from.text("mailroom.application.name");
    return std::make_shared<session_core>(link, state.space("session", escaped(scope)), from);
  })};
}

revocations open_revocations(shared_state& state, std::string_view name) {
  auto space = state.space("revoked", checked_name("revocation list", name));
  return {state.entries(state.use(
              {"a revocation list", "a token revoked on one replica still works on others", true})),
          std::move(space)};
}

} // namespace mailroom::detail

namespace mailroom {

std::optional<std::string> session::get(std::string_view name) const {
  const auto found = attributes_.find(name);
  return found == attributes_.end() ? std::nullopt : std::optional{found->second};
}

void session::set(const std::string& name, std::string value) {
  changes_[name] = attributes_[name] = std::move(value);
}

void session::erase(const std::string& name) {
  changes_[name].reset();
  attributes_.erase(name);
}

session sessions::create(std::string_view user) const {
  return core_->create(user);
}

std::optional<session> sessions::find(std::string_view id) const {
  return core_->find(id);
}

bool sessions::save(session& changed) const {
  return core_->save(changed, false, std::nullopt);
}

bool sessions::rotate(session& changed, std::optional<std::string_view> user) const {
  return core_->save(changed, true, user);
}

void sessions::end(std::string_view id) const {
  core_->end(id);
}

void sessions::end_all(std::string_view user) const {
  core_->end_all(user);
}

std::string sessions::cookie(const session& current, bool over_tls) const {
  return core_->set_cookie(current.id(), over_tls);
}

std::string sessions::expired_cookie(bool over_tls) const {
  return core_->set_cookie({}, over_tls);
}

std::string sessions::id_in(std::string_view cookie_header) const {
  const auto start = core_->cookie + "=";
  for (auto rest = cookie_header; !rest.empty();) {
    rest.remove_prefix(std::min(rest.find_first_not_of("; \t"), rest.size()));
    auto pair = rest.substr(0, rest.find(';'));
    rest.remove_prefix(pair.size());
    if (!pair.starts_with(start))
      continue;
    pair.remove_prefix(start.size() + (pair.substr(start.size()).starts_with('"') ? 1 : 0));
    if (const auto id = pair.substr(0, pair.find_first_of("\" \t")); detail::is_id(id))
      return std::string{id};
  }
  return {};
}

void revocations::revoke(std::string_view token_id, timestamp expires_at) const {
  const auto now = wall_now();
  if (expires_at <= now)
    return;
  transports::kv_operation write{.action = transports::kv_action::write,
                                 .space = space_,
                                 .key = std::string{token_id},
                                 .value = std::to_string(expires_at.time_since_epoch().count()),
                                 .lifetime = std::min<duration>(expires_at - now, unlimited),
                                 .conditional = true,
                                 .durable = true};
  // An entry is never shortened.
  for (auto tried = link_->run(write);
       !tried.applied && (!tried.found || tried.left < write.lifetime); tried = link_->run(write))
    write.expected = tried.found;
}

bool revocations::is_revoked(std::string_view token_id) const {
  return link_->run({transports::kv_action::read, space_, std::string{token_id}}).found.has_value();
}

} // namespace mailroom
