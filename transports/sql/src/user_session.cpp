#include "user_session.hpp"

#include "inbox.hpp"
#include "outbox.hpp"
#include "publish.hpp"
#include "schema.hpp"

#include <random>

namespace mailroom::sql {
namespace {

using namespace transports;

// A dead letter may be replayed long after it failed, and must still find its steps.
constexpr duration unfinished_step_time = std::chrono::days{366};

#define OF_OWNER "WHERE destination = ? AND group_name = ? AND subject = ?"

void require_accepted(const std::vector<refusal>& refused) {
  if (!refused.empty())
    throw usage_error{refused.front().why};
}

class pooled_session final : public user_session {
public:
  pooled_session(std::shared_ptr<store> shared, instant deadline)
      : store_{std::move(shared)}, link_{store_->engine->open(deadline, {}, purpose::users)} {
    migrate(*link_, *store_->engine);
  }

  void set_deadline(instant deadline) override { link_->set_deadline(deadline); }

  void begin() override {
    // Not each time, for the round trip. All but an outbox row looks again as it is written.
    if (steady_now() - version_seen_at_ >= std::chrono::seconds{1}) {
      require_version(*link_);
      version_seen_at_ = steady_now();
    }
    link_->begin(access::user);
  }

  void rollback() override { link_->rollback(); }
  native_handle native() override { return link_->native(); }

  sql_result run(std::string_view sql, std::span<const sql_argument> arguments) override {
    require_open();
    return link_->run_for_user(sql, arguments);
  }

  void stash(std::span<const publication* const> sends) override {
    require_open();
    require_accepted(outbox::stash(*link_, sends));
  }

  commit_result commit(const closing_writes& writes) override {
    require_open();
    if (writes.mark != nullptr || (writes.database_is_broker && !writes.sends.empty()))
      link_->limit_idling();
    if ((writes.mark != nullptr && !put_mark(*writes.mark)) ||
        (writes.step != nullptr && !put_step(*writes.step))) {
      link_->rollback();
      return commit_result::done_before;
    }

    // Straight into the log, unless that would overtake what waits in the outbox.
    const bool direct = writes.database_is_broker && !outbox::holds_any(*link_, writes.sends);
    require_accepted(direct ? publish(*link_, writes.sends) : outbox::stash(*link_, writes.sends));
    link_->commit();
    if (direct && !writes.sends.empty())
      store_->sends.note();
    return direct || writes.sends.empty() ? commit_result::committed
                                          : commit_result::left_in_outbox;
  }

  std::map<std::string, std::string, std::less<>> load_steps(const step_owner& owner) override {
    std::map<std::string, std::string, std::less<>> steps;
    require_version(*link_);
    link_->run("SELECT name, result FROM mailroom_steps " OF_OWNER " AND expires_at > ?",
               {owner.destination, owner.group, blob{owner.subject}, link_->now()},
               [&](const row& found) { steps.emplace(found.bytes(0), found.bytes(1)); });
    return steps;
  }

  void finish_steps(const step_owner& owner) override {
    link_->begin(access::write);
    link_->run("UPDATE mailroom_steps SET expires_at = ? " OF_OWNER,
               {link_->now() + store_->mark_time.count(), owner.destination, owner.group,
                blob{owner.subject}});
    link_->commit();
  }

private:
  void require_open() const {
    if (!link_->in_transaction())
      throw database_error{"the transaction failed or was ended behind mailroom's back; leave the "
                           "commit to mailroom, and throw to roll back"};
  }

  bool put_mark(inbox_change& mark) {
    update_inbox(*link_, *store_, {&mark, 1});
    return mark.found != inbox_state::marked;
  }

  bool put_step(const step_result& step) {
    if (auto why = link_->refuses_size(step.value.size()))
      throw usage_error{*why};
    const auto& [destination, group, subject] = step.owner;
    const auto now = link_->now();
    const auto writer = std::uniform_int_distribution<std::int64_t>{1}(entropy_);
    link_->run("DELETE FROM mailroom_steps " OF_OWNER " AND name = ? AND expires_at <= ?",
               {destination, group, blob{subject}, blob{step.name}, now});
    link_->run("INSERT INTO mailroom_steps (destination, group_name, subject, name, writer, "
               "expires_at, result) VALUES (?, ?, ?, ?, ?, ?, ?){if_name_free}",
               {destination, group, blob{subject}, blob{step.name}, writer,
                now + std::max(unfinished_step_time, store_->mark_time).count(), blob{step.value}});
    bool ours = false;
    link_->run("SELECT writer, " SCHEMA_VERSION " FROM mailroom_steps " OF_OWNER " AND name = ?",
               {destination, group, blob{subject}, blob{step.name}}, [&](const row& found) {
                 require_version(found.integer(1));
                 ours = found.integer(0) == writer;
               });
    return ours;
  }

  std::shared_ptr<store> store_;
  std::unique_ptr<session> link_;
  std::random_device entropy_;
  instant version_seen_at_ = steady_now();
};

} // namespace

std::unique_ptr<user_session> open_user_session(std::shared_ptr<store> shared, instant deadline) {
  return std::make_unique<pooled_session>(std::move(shared), deadline);
}

} // namespace mailroom::sql
