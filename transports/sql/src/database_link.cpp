#include "database_link.hpp"

#include "inbox.hpp"
#include "outbox.hpp"
#include "schema.hpp"

namespace mailroom::sql {
namespace {

using namespace transports;

class actors_link final : public database_link {
public:
  actors_link(std::shared_ptr<store> shared, instant deadline)
      : store_{std::move(shared)}, link_{store_->engine->open(deadline, {}, purpose::ours)} {}

  void set_deadline(instant deadline) override { link_->set_deadline(deadline); }

  std::vector<refusal> publish(std::span<const publication* const> batch) override {
    return store_->room.publish(with_tables(), batch, [](session& link, room::batch sends) {
      require_version(link);
      return outbox::stash(link, sends);
    });
  }

  std::vector<std::string> outbox_destinations() override {
    return has_tables() ? outbox::destinations(*link_) : std::vector<std::string>{};
  }

  std::vector<outbox_row> claim_outbox(const std::string& destination, std::int64_t holder,
                                       duration lease) override {
    return outbox::claim(with_tables(), destination, holder, lease);
  }

  void finish_outbox(const std::string& destination, std::int64_t holder,
                     std::span<const std::int64_t> sent) override {
    outbox::finish(with_tables(), destination, holder, sent);
  }

  outbox_status inspect_outbox() override {
    return has_tables() ? outbox::inspect(*link_) : outbox_status{};
  }

  void update_inbox(std::span<inbox_change> changes) override {
    with_tables().begin(access::write);
    sql::update_inbox(*link_, *store_, changes);
    link_->commit();
  }

  bool drop_expired() override {
    if (!has_tables())
      return false;
    constexpr std::int64_t rows_a_step = 4096;
    const auto now = link_->now();
    std::vector<std::int64_t> marks;
    std::vector<std::int64_t> steps;
    link_->run("SELECT id FROM mailroom_inbox WHERE expires_at <= ? ORDER BY expires_at LIMIT ?",
               {now, rows_a_step}, [&](const row& found) { marks.push_back(found.integer(0)); });
    link_->run("SELECT id FROM mailroom_steps WHERE expires_at <= ? ORDER BY expires_at LIMIT ?",
               {now, rows_a_step}, [&](const row& found) { steps.push_back(found.integer(0)); });
    if (marks.empty() && steps.empty())
      return false;

    std::ranges::sort(marks); // The order in which they are locked everywhere.
    link_->begin(access::write);
    link_->run("DELETE FROM mailroom_inbox WHERE id {in_list} AND expires_at + 0 <= ?",
               {any_of{marks}, now});
    link_->run("DELETE FROM mailroom_steps WHERE id {in_list} AND expires_at + 0 <= ?",
               {any_of{steps}, now});
    link_->commit();
    return std::max(std::ssize(marks), std::ssize(steps)) == rows_a_step;
  }

private:
  session& with_tables() {
    if (!migrated_)
      migrate(*link_, *store_->engine);
    migrated_ = true;
    return *link_;
  }

  bool has_tables() {
    if (!migrated_ && has_schema(*link_))
      with_tables();
    else if (migrated_)
      require_version(*link_);
    return migrated_;
  }

  std::shared_ptr<store> store_;
  std::unique_ptr<session> link_;
  bool migrated_ = false;
};

} // namespace

std::unique_ptr<database_link> open_database_link(std::shared_ptr<store> shared, instant deadline) {
  return std::make_unique<actors_link>(std::move(shared), deadline);
}

} // namespace mailroom::sql
