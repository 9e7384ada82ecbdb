#pragma once

#include "document.hpp"

#include <cstddef>
#include <filesystem>
#include <optional>

namespace mailroom::detail {

/// The application's settings files: the one that the user chose, or those in Spring's places.
class settings_files {
public:
  settings_files(const std::optional<std::string>& chosen, std::size_t size_limit);

  /// These give documents weakest first, and throw usage_error.
  std::vector<document> read_common() const;
  std::vector<document> read_profile(const std::string& profile) const;

private:
  std::vector<document> read_existing(const std::string& suffix) const;
  std::vector<document> read(const std::filesystem::path& file) const;

  std::vector<std::filesystem::path> candidates_;
  bool chosen_;
  std::size_t size_limit_;
};

} // namespace mailroom::detail
