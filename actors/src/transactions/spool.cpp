#include "transactions/spool.hpp"

#include "alarm.hpp"
#include "connections/requester.hpp"

#include <mailroom/backend.hpp>

namespace mailroom::detail {
namespace {

/// Writes to the file, and then tells the forwarder.
class spool_writer final : public transports::publisher {
public:
  spool_writer(std::unique_ptr<transports::database_link> file, sweeper& forwarder)
      : file_{std::move(file)}, forwarder_{forwarder} {}

  void set_deadline(instant deadline) override { file_->set_deadline(deadline); }

  std::vector<transports::refusal>
  publish(std::span<const transports::publication* const> batch) override {
    forwarder_.expect_rows();
    auto refused = file_->publish(batch);
    forwarder_.note_new_rows();
    return refused;
  }

private:
  std::unique_ptr<transports::database_link> file_;
  sweeper& forwarder_;
};

} // namespace

std::shared_ptr<transports::transport> spool::open_file(const settings& from) {
  constexpr auto setting = "mailroom.messaging.spool";
  const auto path = from.text(setting);
  if (path.empty())
    return nullptr;
  return transports::open({.scheme = "sqlite", .path = path, .redacted = "sqlite:" + path}, setting,
                          from);
}

spool::spool(supervision_tree& tree, const sweeper::setup& parts)
    : writes{parts.settings}, forwarder{tree, parts} {
  writes.on_work(nudger(tree.find("connections/spool")));
  const auto open = [this, file = parts.database](instant deadline) {
    return std::make_unique<spool_writer>(file->database()->open_link(deadline), forwarder);
  };
  tree.add("connections", requester("spool", open, writes));
}

} // namespace mailroom::detail
