#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace mailroom::test {

/// A new temporary folder, removed with its contents on destruction.
class scratch {
public:
  scratch() {
    auto name = (std::filesystem::temp_directory_path() / "mailroom-test-XXXXXX").string();
    if (::mkdtemp(name.data()) == nullptr)
      throw std::runtime_error{"cannot create " + name};
    path_ = name;
  }

  scratch(const scratch&) = delete;
  scratch& operator=(const scratch&) = delete;

  ~scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  /// The full path of a file in the folder.
  std::string operator/(std::string_view name) const { return path_ / name; }

  /// Writes a file, and any folders that lead to it. Returns its full path.
  std::string write(std::string_view name, std::string_view content) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    if (!(std::ofstream{path_ / name, std::ios::binary} << content << std::flush))
      throw std::runtime_error{"cannot write " + *this / name};
    return *this / name;
  }

  std::string read(std::string_view name) const {
    std::ifstream file{path_ / name, std::ios::binary};
    if (!file)
      throw std::runtime_error{"cannot read " + *this / name};
    std::ostringstream content;
    content << file.rdbuf();
    return content.str();
  }

private:
  std::filesystem::path path_;
};

} // namespace mailroom::test
