#include "state/chore.hpp"

#include "alarm.hpp"
#include "messaging/dispatcher.hpp"
#include "spawn.hpp"

namespace mailroom::detail {
namespace {

class chore_state {
public:
  chore_state(caf::event_based_actor* self, const child_ref&, chore_spec spec)
      : self_{self}, spec_{std::move(spec)} {}

  caf::behavior behavior() {
    on_worker_thread = spec_.runs_handlers;
    post_to_self(self_, nudge{});
    return {
        [this](nudge) { step(); },
        [this](ring rung) {
          if (alarm_.accept(rung))
            step();
        },
    };
  }

private:
  void step() {
    const auto next = spec_.step();
    if (next <= steady_now())
      post_to_self(self_, nudge{});
    else if (next != instant::max())
      alarm_.ring_by(self_, next);
  }

  caf::event_based_actor* self_;
  chore_spec spec_;
  alarm alarm_;
};

} // namespace

chore start_chore(supervision_tree& tree, const chore_spec& spec) {
  tree.add(spec.parent, actor_child<chore_state, caf::detached>(spec.id, spec.stop_within, spec));
  return {nudger(tree.find(spec.parent + "/" + spec.id)),
          [&tree, parent = spec.parent, id = spec.id] { return tree.remove(parent, id); }};
}

void add_supervisor(supervision_tree& tree, const std::string& id) {
  tree.add("", supervisor(id, {}));
}

void add_fault(supervision_tree& tree, const std::string& parent, const std::string& id,
               const std::string& cause) {
  start_chore(tree, {parent, id, std::chrono::seconds{1}, [] { return instant::max(); }});
  tree.find(parent + "/" + id).report(condition::down, cause);
}

} // namespace mailroom::detail
