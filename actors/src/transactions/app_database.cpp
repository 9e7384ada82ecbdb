#include "transactions/app_database.hpp"

#include <mailroom/backend.hpp>

#include <fmt/format.h>

#include <filesystem>

namespace mailroom::detail {
namespace {

constexpr auto database_setting = "mailroom.db.url";
constexpr auto broker_setting = "mailroom.messaging.url";

} // namespace

app_database::app_database(const settings& from, std::shared_ptr<transports::transport> broker,
                           send_tally& sent, std::function<supervision_tree&()> tree)
    : settings_{from}, broker_{std::move(broker)}, sent_{sent}, tree_{std::move(tree)} {}

app_database::parts& app_database::opened() {
  const std::lock_guard lock{mutex_};
  if (parts_)
    return *parts_;
  const auto address = settings_.address(database_setting);
  const bool shared = address.redacted == settings_.address(broker_setting).redacted;
  const std::shared_ptr<transports::transport> made =
      shared ? broker_ : transports::open(address, database_setting, settings_);
  if (made->database() == nullptr)
    throw usage_error{fmt::format("'{}' is not an SQL database; set {} to an sqlite:, postgres:// "
                                  "or mysql:// URL",
                                  address.redacted, database_setting)};
  parts_ = std::make_unique<parts>(made, *this);
  return *parts_;
}

session_pool& app_database::pool() {
  // Its actor also drops the marks and steps that have expired.
  outbox().start();
  return opened().pool;
}

bool app_database::is_default_file() const {
  return settings_.describe(database_setting).origin == "default";
}

bool app_database::may_hold_messages() {
  try {
    if (is_default_file() && broker_->database() == nullptr) {
      // A file that merely lies in this folder must not be emptied into a broker that forgets.
      std::error_code unreadable;
      if (!broker_->capabilities().durable ||
          !std::filesystem::exists(settings_.address(database_setting).path, unreadable))
        return false;
    }
    opened();
    return true;
  } catch (const usage_error&) {
    return false; // Then it has never been written by this program either.
  }
}

void app_database::require_shared(std::string_view feature) {
  const auto broker = settings_.address(broker_setting);
  if (is_default_file() && broker.scheme != "sqlite" && broker.scheme != "memory")
    throw usage_error{fmt::format("{} needs a database that all replicas share, but beside '{}' it "
                                  "would be a local file; set {}",
                                  feature, broker.redacted, database_setting)};
  opened();
}

std::optional<outbox_status> app_database::last_seen() {
  const std::lock_guard lock{mutex_};
  return parts_ ? parts_->outbox.last_seen() : std::nullopt;
}

void app_database::flush() {
  std::unique_lock lock{mutex_};
  auto* used = parts_.get();
  lock.unlock();
  if (used != nullptr)
    used->outbox.flush();
}

} // namespace mailroom::detail
