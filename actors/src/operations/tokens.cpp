#include "operations/tokens.hpp"

#include "state/names.hpp"

#include <mailroom/descriptor.hpp>
#include <mailroom/error.hpp>
#include <mailroom/http_server.hpp>
#include <mailroom/log.hpp>
#include <mailroom/settings.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fmt/core.h>

#include <filesystem>

#include <fcntl.h>
#include <sys/stat.h>

namespace mailroom {
namespace {

[[noreturn]] void fail_token_file(std::string_view verb, const std::string& path,
                                  const std::string& setting, int code) {
  throw error{fmt::format("cannot {} '{}': {}; set {} or {}-file", verb, path,
                          std::generic_category().message(code), setting, setting)};
}

/// Linked into place whole, so that of two processes that start together both read the same.
void generate_token(const std::string& path, const std::string& setting) {
  const auto text = detail::random_token(32) + '\n';
  auto temporary = path + ".XXXXXX";
  const descriptor file{::mkostemp(temporary.data(), O_CLOEXEC)};
  if (!file)
    fail_token_file("create", path, setting, errno);
  const bool made = ::write(file.get(), text.data(), text.size()) == std::ssize(text) &&
                    ::fsync(file.get()) == 0 &&
                    (::link(temporary.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int code = errno;
  ::unlink(temporary.c_str());
  if (!made)
    fail_token_file("create", path, setting, code);
}

} // namespace

std::string http_token(const settings& from, const std::string& setting) {
  if (auto token = boost::trim_copy(from.text(setting)); !token.empty())
    return token;
  const auto path = from.text(setting + "-file");
  if (::access(path.c_str(), F_OK) != 0)
    generate_token(path, setting);
  const descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat about {};
  std::string token(4096, '\0');
  const auto size = file && ::fstat(file.get(), &about) == 0
                        ? ::read(file.get(), token.data(), token.size())
                        : -1;
  if (size < 0)
    fail_token_file("read", path, setting, errno);
  if ((about.st_mode & (S_IRWXG | S_IRWXO)) != 0 ||
      (about.st_uid != ::geteuid() && about.st_uid != 0))
    throw usage_error{fmt::format(
        "others may know the token in '{0}'; delete the file, or own it and use 'chmod 600 {0}'",
        path)};
  token.resize(static_cast<std::size_t>(size));
  token.erase(0, token.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  boost::trim(token);
  if (token.empty())
    throw usage_error{fmt::format("'{}' is empty; delete it, and a token will be generated", path)};
  log::info(fmt::format("{} is in {}", setting, std::filesystem::absolute(path).string()));
  return token;
}

namespace detail {

bool is_secret(std::string_view given, std::string_view secret) {
  if (secret.empty())
    return false;
  volatile std::size_t difference = given.size() ^ secret.size();
  for (std::size_t at = 0; at < given.size(); ++at)
    difference = difference | static_cast<unsigned char>(given[at] ^ secret[at % secret.size()]);
  return difference == 0;
}

bool bears(std::string_view authorization, std::string_view token) {
  constexpr std::string_view scheme = "Bearer ";
  if (!boost::istarts_with(authorization, scheme, std::locale::classic()))
    return false;
  const auto start = authorization.find_first_not_of(' ', scheme.size());
  return start != std::string_view::npos && is_secret(authorization.substr(start), token);
}

} // namespace detail
} // namespace mailroom
