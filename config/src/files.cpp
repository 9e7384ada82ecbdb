#include "files.hpp"

#include "secrets.hpp"
#include "text.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <iterator>

namespace mailroom::detail {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> folders_to_search() {
  std::vector<fs::path> folders;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator{"config", absent})
    // Kubernetes keeps the versions of a mounted ConfigMap in folders named `..*`.
    if (entry.is_directory(absent) && !entry.path().filename().string().starts_with(".."))
      folders.push_back(entry.path());
  std::sort(folders.begin(), folders.end());
  folders.insert(folders.begin(), {"", "config"});
  return folders;
}

// The size is found by reading, since a pipe or a device states none.
std::string read_bytes(const fs::path& file, std::size_t limit) {
  std::ifstream input{file, std::ios::binary};
  std::string bytes;
  std::array<char, 16 << 10> block{};
  while (input && bytes.size() <= limit) {
    input.read(block.data(), block.size());
    bytes.append(block.data(), static_cast<std::size_t>(input.gcount()));
  }
  if (bytes.size() > limit)
    refuse("the settings file {} is over {} bytes; shorten it, or raise "
           "mailroom.limits.settings-file in the environment or a flag",
           quote(file.string()), limit);
  if (const int cause = errno; !input.eof())
    refuse("cannot read the settings file {}: {}; name a readable .properties or .yaml file",
           quote(file.string()), std::generic_category().message(cause));
  return bytes;
}

std::string with_plain_lines(std::string_view bytes) {
  skip(bytes, "\xEF\xBB\xBF");
  std::string text{take_until(bytes, "\r")};
  while (skip(bytes, "\r")) {
    skip(bytes, "\n");
    text.append("\n").append(take_until(bytes, "\r"));
  }
  return text;
}

} // namespace

settings_files::settings_files(const std::optional<std::string>& chosen, std::size_t size_limit)
    : chosen_{chosen.has_value()}, size_limit_{size_limit} {
  if (chosen) {
    candidates_.emplace_back(*chosen);
    return;
  }
  for (const auto& folder : folders_to_search())
    for (const auto* name : {"application.yaml", "application.yml", "application.properties"})
      candidates_.push_back(folder / name);
}

std::vector<document> settings_files::read_common() const {
  return chosen_ ? read(candidates_.front()) : read_existing("");
}

std::vector<document> settings_files::read_profile(const std::string& profile) const {
  auto documents = read_existing("-" + profile);
  if (documents.empty() && profile != lower(profile) &&
      !read_existing("-" + lower(profile)).empty())
    refuse("the active profile '{}' differs from its file's name only in case; write '{}'", profile,
           lower(profile));
  return documents;
}

std::vector<document> settings_files::read_existing(const std::string& suffix) const {
  std::vector<document> documents;
  for (auto file : candidates_) {
    file.replace_filename(file.stem().string() + suffix + file.extension().string());
    // A link that leads nowhere counts: somebody meant there to be settings.
    if (std::error_code absent; fs::exists(fs::symlink_status(file, absent)))
      std::ranges::move(read(file), std::back_inserter(documents));
  }
  return documents;
}

std::vector<document> settings_files::read(const fs::path& file) const {
  const auto text = with_plain_lines(read_bytes(file, size_limit_));
  if (text.find('\0') != npos)
    refuse("the settings file {} is UTF-16 or not text; save it as UTF-8", quote(file.string()));
  const auto extension = lower(file.extension().string());
  if (extension == ".yaml" || extension == ".yml" || extension == ".json")
    return parse_yaml(text, file.string());
  return parse_properties(text, file.string());
}

} // namespace mailroom::detail
