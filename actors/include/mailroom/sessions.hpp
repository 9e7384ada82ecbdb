#pragma once

#include <mailroom/clock.hpp>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace mailroom {

namespace detail {
class session_core;
class store_link;
} // namespace detail

/// One request's view of a session.
class session {
public:
  using attribute_map = std::map<std::string, std::string, std::less<>>;

  const std::string& id() const { return id_; }
  /// Empty for a visitor who has not signed in.
  const std::string& user() const { return user_; }
  /// When it ends, however busy it is.
  timestamp ends_at() const { return ends_at_; }

  const attribute_map& attributes() const { return attributes_; }
  std::optional<std::string> get(std::string_view name) const;
  // These take effect at `save` or `rotate`.
  void set(const std::string& name, std::string value);
  void erase(const std::string& name);

private:
  friend detail::session_core;

  std::string id_;
  std::string user_;
  std::string user_epoch_;
  timestamp ends_at_{};
  attribute_map attributes_;
  std::map<std::string, std::optional<std::string>> changes_;
};

/// The application's sessions, for any thread. Calls that need the store throw `unavailable` in an
/// outage.
class sessions {
public:
  explicit sessions(std::shared_ptr<detail::session_core> core) : core_{std::move(core)} {}

  session create(std::string_view user = {}) const;
  /// Takes any text that a client sent. Finding a session keeps it from going idle.
  std::optional<session> find(std::string_view id) const;
  /// Writes only the attributes that were changed. False, and nothing is written, if it has ended.
  bool save(session& changed) const;
  /// As `save`, under a new id; the old one ends. With a user, it signs that user in.
  bool rotate(session& changed, std::optional<std::string_view> user = {}) const;
  void end(std::string_view id) const;
  void end_all(std::string_view user) const;

  /// The value for a Set-Cookie header. `over_tls` matters if `mailroom.session.secure` is `auto`.
  std::string cookie(const session& current, bool over_tls = true) const;
  /// The same, to make the client forget its session.
  std::string expired_cookie(bool over_tls = true) const;
  /// The id in a Cookie header, or empty.
  std::string id_in(std::string_view cookie_header) const;

private:
  std::shared_ptr<detail::session_core> core_;
};

/// Tokens that no replica may accept. Both calls throw `unavailable` in an outage.
class revocations {
public:
  revocations(std::shared_ptr<detail::store_link> link, std::string space)
      : link_{std::move(link)}, space_{std::move(space)} {}

  /// The entry goes when the token expires.
  void revoke(std::string_view token_id, timestamp expires_at) const;
  bool is_revoked(std::string_view token_id) const;

private:
  std::shared_ptr<detail::store_link> link_;
  std::string space_;
};

} // namespace mailroom
