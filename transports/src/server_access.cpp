#include <mailroom/server_access.hpp>

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <vector>

namespace mailroom::transports {

server_access::server_access(url address, std::initializer_list<std::string_view> own_options)
    : address_{std::move(address)} {
  std::vector<std::string_view> known{"password-file", "ca-file", "cert-file", "key-file"};
  known.insert(known.end(), own_options);
  for (const auto& [name, value] : address_.query)
    if (std::ranges::count(known, name) == 0)
      throw usage_error{fmt::format("unknown option '{}' in '{}'; the options are {}", name,
                                    address_.redacted, fmt::join(known, ", "))};
  if (option("password-file") && !address_.password.empty())
    throw usage_error{fmt::format("'{}' has both a password and a password-file; drop one of them",
                                  address_.redacted)};
  if (option("key-file") && !option("cert-file"))
    throw usage_error{
        fmt::format("'{}' has a key-file but no cert-file; add that too", address_.redacted)};
}

std::optional<std::string> server_access::option(std::string_view name) const {
  const auto found = address_.query.find(name);
  return found == address_.query.end() ? std::nullopt : std::optional{found->second};
}

std::string server_access::readable_file(std::string_view file_option) const {
  auto path = option(file_option).value_or("");
  if (option(file_option) && std::ifstream{path}.peek() == EOF)
    throw needs_repair{fmt::format("the {} '{}' is missing, empty or not readable; check its path "
                                   "and its permissions",
                                   file_option, path)};
  return path;
}

std::string server_access::secret(std::string_view file_option,
                                  const std::string& otherwise) const {
  const auto path = readable_file(file_option);
  if (path.empty())
    return otherwise;
  constexpr std::size_t longest = 64 * 1024;
  std::string text(longest, '\0');
  text.resize(std::ifstream{path}.read(text.data(), longest).gcount());
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text;
}

bool server_access::names_certificates() const {
  return option("ca-file") || option("cert-file");
}

bool is_loopback(std::string_view host) {
  const bool numeric = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return host == "localhost" || host == "::1" || host.starts_with('/') ||
         (numeric && host.starts_with("127."));
}

} // namespace mailroom::transports
