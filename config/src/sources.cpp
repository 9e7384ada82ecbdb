#include "sources.hpp"

#include "files.hpp"
#include "profiles.hpp"
#include "resolver.hpp"
#include "text.hpp"

#include <mailroom/log.hpp>

#include <algorithm>
#include <iterator>

#include <unistd.h>

namespace mailroom::detail {
namespace {

constexpr std::string_view file_limit_name = "mailroom.limits.settings-file";

// The sources that are stronger than any file.
class overrides {
public:
  overrides(const std::vector<settings::assignment>& flags, const catalogue& known)
      : known_{known} {
    for (auto** entry = environ; entry && *entry; ++entry) {
      std::string_view value = *entry;
      const std::string name{take_until(value, "=")};
      skip(value, "=");
      environment_.push_back({name, std::string{value}, "environment"});
      // JSON is YAML, and read as such its numbers keep their spelling.
      if (name == "SPRING_APPLICATION_JSON")
        documents_ = parse_yaml(std::string{value}, name);
    }
    auto& given = documents_.emplace_back();
    for (const auto& [name, value] : flags)
      given.push_back({name, value, "flags"});
    known.check_variables(environment_);
    for (const auto& it : documents_)
      known.check_names(it);
  }

  template <class Filter>
  store over(const std::vector<document>& files, Filter keep) const {
    store all{known_};
    for (const auto& it : files)
      if (keep(it))
        all.add(it);
    all.add_environment(environment_);
    for (const auto& it : documents_)
      all.add(it);
    return all;
  }

  store over(const std::vector<document>& files) const {
    return over(files, [](const document&) { return true; });
  }

private:
  const catalogue& known_;
  document environment_;
  std::vector<document> documents_;
};

std::size_t file_limit(const catalogue& known, const store& without_files) {
  const auto& spec = known.all()[*known.index_of(file_limit_name)];
  const auto limit = checked(spec, *resolver{known, without_files}.find(spec.name));
  return static_cast<std::size_t>(std::get<std::int64_t>(limit.value));
}

void check_file(const document& file, const catalogue& known) {
  known.check_names(file);
  const auto limit_key = relaxed(file_limit_name);
  for (const auto& it : file)
    if (relaxed(it.name) == limit_key)
      refuse("{}: {} is needed before files are read; set it in the environment or a flag",
             it.origin, file_limit_name);
}

// Settings that Spring would take from elsewhere are missing here, which must not go unnoticed.
void warn_of_other_places(const store& all) {
  for (const auto* name : {"import", "location", "additional-location", "name"})
    if (const auto found = all.find(fmt::format("spring.config.{}", name)))
      log::warn(fmt::format("{}: {} is not followed; give settings from there in the environment "
                            "or with --config",
                            found->origin, found->name));
}

} // namespace

store read_sources(const settings::sources& from, const catalogue& known) {
  const overrides stronger{from.flags, known};
  const settings_files files{from.file, file_limit(known, stronger.over({}))};
  auto documents = files.read_common();

  const auto unconditional = stronger.over(documents, std::not_fn(is_conditional));
  const setting_reader read = [&](std::string_view name) {
    return resolver{known, unconditional}.find_text(name);
  };
  const auto profiles = active_profiles(read);
  for (const auto& profile : profiles)
    std::ranges::move(files.read_profile(profile), std::back_inserter(documents));
  std::erase_if(documents, [&](const document& it) { return !applies(it, profiles, read); });

  for (const auto& it : documents)
    check_file(it, known);
  auto all = stronger.over(documents);
  warn_of_other_places(all);
  return all;
}

} // namespace mailroom::detail
