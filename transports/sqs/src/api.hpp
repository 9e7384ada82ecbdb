#pragma once

#include "cloud/renewing.hpp"
#include "cloud/service.hpp"
#include "credentials.hpp"

namespace mailroom::sqs {

using namespace cloud;
using form = std::vector<std::pair<std::string, std::string>>;

inline constexpr std::string_view region_setting = "mailroom.messaging.sqs.region";
inline constexpr std::string_view fifo_setting = "mailroom.messaging.sqs.fifo";
inline constexpr std::string_view fifo_suffix = ".fifo";

/// The last part of a queue's URL, or of an ARN.
std::string name_in(std::string_view address);

/// SQS and SNS of one region.
class api final : public gateway {
public:
  /// Throws usage_error.
  api(const url& address, const settings& from);

  /// `queue` is a URL, or for the actions that take none, what errors are to name.
  call to_sqs(std::string_view action, const std::string& queue, json::object fields = {}) const;
  call to_sns(std::string_view action, const std::string& topic, form fields) const;

  /// It is empty only if there is no such queue, but may be there even so.
  std::optional<std::string> url_of(const std::string& name, instant by);
  /// Of each page, in order.
  std::vector<std::string> list_queues(const std::string& prefix, instant by);

  const std::string& region() const { return region_; }

private:
  void authorize(http::request& request, instant by) override;
  void distrust_credentials() override { credentials_.distrust(); }
  answer interpret(const http::reply& got) override;
  call probe() const override;
  std::string advice() const override;

  std::string region_;
  std::string sqs_endpoint_;
  std::string sns_endpoint_;
  bool direct_ = false;
  renewing<credentials> credentials_;
  std::mutex mutex_;
  std::string url_prefix_;
};

} // namespace mailroom::sqs
