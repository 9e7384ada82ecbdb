#pragma once

#include "cloud/renewing.hpp"
#include "cloud/service.hpp"

namespace mailroom::pubsub {

using namespace cloud;

inline constexpr std::string_view endpoint_setting = "mailroom.messaging.pubsub.endpoint";

struct access_token {
  std::string text;
  timestamp expires_at;
  std::string source; // For errors.
};

/// From the key file that GOOGLE_APPLICATION_CREDENTIALS names, or else from the metadata server.
/// Throws unavailable.
access_token find_token(http::client& client, instant by);

/// The last part of a path.
std::string name_in(std::string_view path);

/// The JSON API of one project. Topics and subscriptions go by their whole paths.
class api final : public gateway {
public:
  /// Throws usage_error.
  api(const url& address, const settings& from);

  std::string topic(const std::string& name) const { return project_ + "/topics/" + name; }
  std::string subscription(const std::string& name) const {
    return project_ + "/subscriptions/" + name;
  }
  bool is_emulated() const { return emulated_; }

  /// `permission` is IAM's name, after `pubsub.`. `rest` follows the path, as `:pull` does.
  call to(std::string_view permission, std::string method, const std::string& path,
          std::string_view rest = {}, const json::object& fields = {}) const;
  /// All the pages of a list, as the array `field` of one answer.
  answer list(std::string_view permission, const std::string& path, std::string_view field,
              instant by);
  const std::string& project() const { return project_; }

private:
  void authorize(http::request& request, instant by) override;
  void distrust_credentials() override { token_.distrust(); }
  answer interpret(const http::reply& got) override;
  call probe() const override;
  std::string advice() const override;

  std::string project_; // Its path.
  std::string endpoint_;
  bool emulated_;
  bool direct_ = false;
  renewing<access_token> token_;
};

} // namespace mailroom::pubsub
