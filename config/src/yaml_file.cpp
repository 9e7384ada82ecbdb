#include <mailroom/yaml_file.hpp>

#include "files.hpp"
#include "secrets.hpp"
#include "text.hpp"

namespace mailroom {

using namespace detail;

std::vector<yaml_value> read_yaml_file(const std::string& path, std::size_t size_limit) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
    refuse("there is no file {}; check its name", quote(path));
  const auto extension = lower(std::filesystem::path{path}.extension().string());
  if (extension != ".yaml" && extension != ".yml" && extension != ".json")
    refuse("{} is not named as YAML is; end its name in .yaml", quote(path));

  std::vector<yaml_value> values;
  for (auto& part : settings_files{path, size_limit}.read_common()) {
    std::erase_if(part, [](const property& it) { return it.name.empty() && it.is_null; });
    if (!values.empty() && !part.empty())
      refuse("{}: a second document starts here; remove the --- above it", part.front().origin);
    values.reserve(part.size());
    for (auto& it : part)
      values.push_back({std::move(it.name), std::move(it.value), std::move(it.origin), it.is_null});
  }
  return values;
}

} // namespace mailroom
