#pragma once

// A topology file, once it has been read.

#include "listener_options.hpp"

#include <mailroom/settings.hpp>

#include <algorithm>
#include <compare>
#include <map>

namespace mailroom::cli {

/// What a component does. They are bits, so that a key can say which of them it suits.
enum role : unsigned {
  intake = 1,
  timer = 2,
  runner = 4,
  router = 8,
  poster = 16,
  bridge = 32,
};

inline constexpr unsigned sources = intake | timer;
inline constexpr unsigned listeners = runner | router | poster | bridge;

struct rule {
  std::string origin;
  std::string header{};
  std::string field{};
  std::vector<std::string> equals{}; // Empty if any value will do.
  std::string to{};
  bool drop = false;

  bool takes_all() const { return header.empty() && field.empty(); }
};

/// A destination on some broker.
struct place {
  std::string broker; // Its URL with secrets hidden, or empty for the main one.
  std::string destination;

  friend auto operator<=>(const place&, const place&) = default;
};

struct blueprint {
  std::string name;
  std::string origin; // `FILE:LINE`.
  bool selected = true;
  cli::role role = bridge;
  /// Every value by its key, placeholders filled in. An edit that leaves this alone changes
  /// nothing.
  std::map<std::string, std::string> values{};
  std::map<std::string, std::string, std::less<>> origins{}; // Of each key that was written.

  std::string listen{};
  std::string listen_url{};
  listening listener{};
  std::string http{};
  std::vector<std::string> keep_headers{};
  bool reply = false;
  std::string cron{};
  std::string zone{};
  std::optional<std::string> payload{};

  std::vector<std::string> command{};
  std::map<std::string, std::string> env{};
  std::vector<rule> route{};
  std::string post{};
  std::string callback{};
  std::vector<std::string> allow{};
  std::string secret{};
  std::string ca_file{};
  header_map headers{};

  std::string to{};
  std::string url{};
  std::string key{};
  std::string key_header{};
  std::optional<int> priority{};
  duration delay{};
  std::optional<duration> expires{};

  // As in `place`.
  std::string listen_broker{};
  std::string to_broker{};

  bool has(std::string_view written_key) const { return origins.contains(written_key); }
  place source() const { return {listen_broker, listen}; }
  std::vector<place> targets() const;

  /// Throws usage_error, with the line of the key, or else of the component.
  [[noreturn]] void refuse(std::string_view written_key, std::string_view why) const;

  /// Runs `check`, and puts the line of the key before any usage_error from it.
  void blame(std::string_view written_key, const std::function<void()>& check) const;
};

struct topology {
  std::string folder; // Of the file, in full.
  mailroom::settings::sources sources;
  mailroom::settings settings;
  std::vector<blueprint> components{};
  std::vector<std::string> warnings{};
};

/// Reads and checks the file, as far as that needs no broker's rules. With names in `only`, the
/// other components are not `selected`. Throws usage_error.
topology read_topology(const std::string& file, const arguments& given,
                       const std::vector<std::string>& only);

} // namespace mailroom::cli
