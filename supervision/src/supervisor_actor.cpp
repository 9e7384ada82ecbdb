#include "supervisor_actor.hpp"

#include <mailroom/log.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <deque>

namespace mailroom::detail {
struct wake_up {};
} // namespace mailroom::detail

MAILROOM_ACTOR_MESSAGE(mailroom::detail::wake_up)

namespace mailroom::detail {
namespace {

bool is_failure(const caf::error& reason) {
  return reason && reason != caf::exit_reason::user_shutdown;
}

bool has_ended_for_good(const node& child, const caf::error& reason) {
  const bool work_is_done = child.phase == phase::running && !is_failure(reason);
  return child.removed || child.spec.restart == restart::never ||
         (child.spec.restart == restart::on_failure && work_is_done);
}

/// Whatever woke it, a supervisor compares its children with what they should be, and takes the
/// steps that need no waiting.
class supervisor_state {
public:
  caf::event_based_actor* self = nullptr;
  std::shared_ptr<hierarchy> tree;
  node_ptr own;
  std::optional<caf::error> quit_reason;

  void step() {
    // A copy, as launching releases the lock. It outlives the lock, and so do retired children.
    std::vector<node_ptr> children;
    std::unique_lock lock{tree->mutex};
    children = own->children;
    now_ = steady_now();
    if (alarm_ <= now_)
      alarm_ = instant::max();

    for (const auto& child : children) {
      enforce_deadline(*child);
      if (child->exit_reason)
        handle_end(*child);
      // Out of turn, so that a slow removal holds up nothing else.
      else if (child->removed)
        ask_to_stop(*child);
    }
    if (auto* const next = next_to_stop()) {
      ask_to_stop(*next);
      announce(progress::held_up);
    } else if (quit_reason) {
      self->quit(*quit_reason);
    } else if (!tree->abandoned) {
      announce(start_in_order(children, lock));
    }
  }

private:
  const supervisor_spec& policy() const { return *own->spec.subtree; }

  void handle_end(node& child) {
    const auto reason = *std::exchange(child.exit_reason, std::nullopt);
    const auto restart_for = std::exchange(child.restart_for, std::nullopt);
    const bool for_good = has_ended_for_good(child, reason);
    const bool unasked = std::exchange(child.phase, phase::idle) == phase::running;
    const bool crashed = unasked && is_failure(reason);
    if (crashed && (for_good || quit_reason || restart_for))
      log::warn(fmt::format("{} ended: {}", child.path(), describe(reason)));

    if (for_good)
      tree->retire(child);
    else if (quit_reason)
      child.place->await_restart(crashed ? describe(reason) : "its supervisor stopped");
    else if (restart_for)
      child.place->await_restart(crashed ? describe(reason) : *restart_for);
    else
      plan_restart(child, describe(reason));
  }

  void plan_restart(node& child, const std::string& cause) {
    child.place->await_restart(cause);
    if (!spend_restart()) {
      const auto text = fmt::format("{} ended with the restart budget ({}) spent: {}", child.path(),
                                    policy().budget.restarts, cause);
      own->place->report(condition::failed, text);
      quit_reason = failure(text);
      return;
    }
    const bool was_healthy = now_ - child.started_at >= policy().backoff.most;
    child.failures = was_healthy ? 1 : child.failures + 1;
    const auto wait = policy().backoff.after(child.failures);
    child.start_at = now_ + wait;
    log::warn(fmt::format("{} restarts in {} ms: {}", child.path(), wait.count(), cause));

    if (policy().strategy == strategy::one_for_one)
      return;
    // NOLINTNEXTLINE(modernize-loop-convert): clang 16 cannot compile GCC 12's reverse view.
    for (auto each = own->children.rbegin(); each != own->children.rend(); ++each) {
      auto& sibling = **each;
      if (&sibling == &child && policy().strategy == strategy::rest_for_one)
        break;
      sibling.start_at = child.start_at;
      if (sibling.phase != phase::idle)
        sibling.restart_for = fmt::format("{} ended: {}", child.path(), cause);
    }
  }

  bool spend_restart() {
    const auto& budget = policy().budget;
    while (!restarts_.empty() && now_ - restarts_.front() > budget.within)
      restarts_.pop_front();
    restarts_.push_back(now_);
    return std::ssize(restarts_) <= budget.restarts;
  }

  node* next_to_stop() const {
    const auto last = std::find_if(own->children.rbegin(), own->children.rend(), [&](auto& child) {
      return child->phase != phase::idle && (quit_reason || child->restart_for);
    });
    return last == own->children.rend() ? nullptr : last->get();
  }

  void ask_to_stop(node& child) {
    if (child.phase != phase::running)
      return;
    request_stop(child.actor, caf::exit_reason::user_shutdown);
    child.phase = phase::asked_to_stop;
    // A supervisor is bounded by its children's deadlines.
    const bool bounded = !child.is_supervisor() && child.spec.stop_within < duration{unlimited};
    child.stop_by = bounded ? now_ + child.spec.stop_within : instant::max();
    wake_at(child.stop_by);
  }

  void enforce_deadline(node& child) {
    if (!child.actor || child.phase == phase::running)
      return;
    if (now_ < child.stop_by) {
      wake_at(child.stop_by);
    } else if (child.phase == phase::asked_to_stop) {
      request_stop(child.actor, caf::exit_reason::kill);
      child.phase = phase::killed;
      child.stop_by = now_ + kill_grace;
      wake_at(child.stop_by);
    } else {
      log::warn(fmt::format("{} did not stop within {} ms, and is left behind", child.path(),
                            child.spec.stop_within.count()));
      tree->leave_behind(child);
    }
  }

  progress start_in_order(const std::vector<node_ptr>& children,
                          std::unique_lock<std::mutex>& lock) {
    const bool independent = policy().strategy == strategy::one_for_one;
    bool launched = false;
    auto reached = progress::complete;
    for (const auto& child : children) {
      if (child->removed)
        continue;
      if (child->phase == phase::idle && child->start_at <= now_) {
        const bool spawned = tree->launch(child, lock);
        launched = true;
        if (!spawned && !independent)
          break;
      }
      if (child->phase == phase::idle) {
        wake_at(child->start_at);
        if (!independent) {
          reached = progress::held_up;
          break;
        }
      } else if (child->is_supervisor() && child->progress == progress::starting) {
        reached = progress::starting;
        break;
      }
    }
    if (!launched)
      return reached;
    // Children may have come, gone or failed to start while the lock was released.
    wake(*own);
    return progress::starting;
  }

  void announce(progress reached) {
    if (std::exchange(own->progress, reached) == reached || reached == progress::starting)
      return;
    if (own->parent)
      wake(*own->parent);
    tree->changed.notify_all();
  }

  void wake_at(instant due) {
    if (due >= alarm_)
      return;
    alarm_ = due;
    post_to_self_after(self, due - now_, wake_up{});
  }

  instant now_;
  instant alarm_ = instant::max();
  std::deque<instant> restarts_;
};

caf::behavior supervise(caf::stateful_actor<supervisor_state>* self,
                        std::shared_ptr<hierarchy> tree, node_ptr own,
                        std::optional<caf::error> quit_reason) {
  auto& state = self->state;
  state.self = self;
  state.tree = std::move(tree);
  state.own = std::move(own);
  state.quit_reason = std::move(quit_reason);
  on_stop_request(self, [&state](const caf::exit_msg& request) {
    if (request.reason && !state.quit_reason) {
      state.quit_reason = request.reason;
      state.step();
    }
  });
  return {[&state](wake_up) { state.step(); }};
}

} // namespace

caf::actor spawn_supervisor(std::shared_ptr<hierarchy> tree, node_ptr own,
                            std::optional<caf::error> quit_reason) {
  auto& system = tree->system;
  return spawn_keeping_exception_text<caf::no_spawn_options>(
      system, supervise, std::move(tree), std::move(own), std::move(quit_reason));
}

void wake(const node& supervisor) {
  post(supervisor.actor, wake_up{});
}

} // namespace mailroom::detail
