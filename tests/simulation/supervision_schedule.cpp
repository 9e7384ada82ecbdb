#include "tree.hpp"

#include <algorithm>
#include <deque>

namespace simulation {
namespace {

using mailroom::restart;
using mailroom::strategy;
using mailroom::detail::request_stop;

constexpr duration stop_within{30};

/// A supervisor or a leaf, and what the rules say that its supervisor remembers of it.
struct member {
  std::string id;
  std::string path;
  member* parent = nullptr;
  std::vector<member*> children;
  mailroom::supervisor_spec policy;
  mailroom::restart restart = restart::always;
  duration takes_to_stop{}; // Beyond `stop_within` it has to be killed.

  caf::actor actor;
  int lives = 0;
  bool gone_for_good = false;
  duration started_at{};
  duration ended_at{};
  int failures = 0;
  std::deque<duration> restarts;
};

using members = std::vector<member*>;

/// In the order in which they start.
members leaves_of(const members& tops) {
  members leaves;
  for (auto* top : tops)
    for (auto* leaf : top->children.empty() ? members{top} : leaves_of(top->children))
      leaves.push_back(leaf);
  return leaves;
}

std::string paths_of(const members& listed) {
  std::string text;
  for (const auto* next : listed)
    text += next->path + ' ';
  return text;
}

/// First single crashes, each with an exact outcome. Then a storm, in which only the order of
/// stops and the number of lives are certain.
class orchard {
public:
  explicit orchard(world& sim) : sim_{sim} {}

  void play() {
    auto& root = all_.emplace_back(member{.id = "root"});
    actors_.start(grow(root, 0), [this](const std::string& why) {
      sim_.note("the root gives up: {}", why);
      ++root_failures_;
    });
    settle();
    expect("start", started_, leaves_of({&root}));
    for (int crashes = sim_.between(0, 12); crashes > 0 && !actors_.finished(); --crashes) {
      sim_.run_for(sim_.one_of({0ms, 0ms, 20ms, 400ms}));
      crash_one();
    }

    for (int blows = sim_.between(0, 10); blows > 0; --blows)
      sim_.after(sim_.between(0ms, 100ms), [this] { strike(); });
    sim_.run_for(sim_.between(0ms, 150ms));
    if (sim_.chance(70)) {
      sim_.run_for(100ms);
      settle();
    }
    stopping_ = true;
    actors_.stop();
    sim_.require(sim_.run_until([this] { return actors_.finished(); }, sim_.now() + 1min),
                 "the tree never stops");
    for (const auto& next : all_)
      sim_.require(!next.actor, "{} outlives the tree", next.path);
    sim_.require(root_failures_ <= 1, "the root gives up twice");
  }

private:
  member& add_member(member& parent) {
    auto& added = all_.emplace_back(member{.id = fmt::format("n{}", all_.size())});
    added.path = parent.parent ? parent.path + '/' + added.id : added.id;
    added.parent = &parent;
    added.takes_to_stop = sim_.one_of({0ms, 0ms, 0ms, 10ms, 1000ms});
    parent.children.push_back(&added);
    return added;
  }

  mailroom::supervisor_spec grow(member& boss, int depth) {
    boss.policy = {.strategy = sim_.one_of(
                       {strategy::one_for_one, strategy::all_for_one, strategy::rest_for_one}),
                   .budget = {depth == 0 ? sim_.between(2, 12) : sim_.between(0, 4),
                              sim_.one_of({50ms, 500ms, 10'000ms})},
                   .backoff = {sim_.one_of({0ms, 10ms, 40ms}), 2, 300ms, sim_.one_of({0.0, 0.5})}};
    sim_.note("'{}': strategy {}, {} restarts in {} ms, backoff {} ms", boss.path,
              static_cast<int>(boss.policy.strategy), boss.policy.budget.restarts,
              boss.policy.budget.within.count(), boss.policy.backoff.first.count());
    supervisors_.push_back(&boss);
    auto spec = boss.policy;
    for (int count = sim_.between(1, 4); count > 0; --count) {
      auto& child = add_member(boss);
      spec.children.push_back(depth < 2 && sim_.chance(30)
                                  ? mailroom::supervisor(child.id, grow(child, depth + 1))
                                  : spec_of(child));
    }
    return spec;
  }

  mailroom::child_spec spec_of(member& leaf) {
    leaves_.push_back(&leaf);
    return {leaf.id, [this, &leaf](const auto& context) { return start(leaf, context); },
            stop_within, leaf.restart};
  }

  caf::actor start(member& leaf, const mailroom::child_context& context) {
    sim_.require(!leaf.actor, "{} has two lives at once", leaf.path);
    sim_.require(leaf.lives++ == 0 || leaf.restart != restart::never, "{} is restarted", leaf.path);
    sim_.require(!leaf.gone_for_good, "{} starts after its removal", leaf.path);
    if (failing_starts_ > 0 && failing_starts_-- > 0) {
      sim_.note("{} fails to start", leaf.path);
      throw std::runtime_error{"no luck"};
    }
    sim_.note("{} starts", leaf.path);
    started_.push_back(&leaf);
    leaf.started_at = sim_.now();
    leaf.actor = context.spawn([this, &leaf](caf::event_based_actor* self) -> caf::behavior {
      mailroom::detail::on_stop_request(self, [this, &leaf, self](const caf::exit_msg&) {
        asked_to_stop(leaf);
        mailroom::detail::post_to_self_after(self, leaf.takes_to_stop, 0);
      });
      return {[self](int) { self->quit(caf::exit_reason::user_shutdown); }};
    });
    leaf.actor->attach_functor([this, &leaf] {
      sim_.note("{} ends", leaf.path);
      leaf.actor = nullptr;
      leaf.ended_at = sim_.now();
    });
    return leaf.actor;
  }

  void asked_to_stop(member& leaf) {
    sim_.note("{} is asked to stop", leaf.path);
    stopped_.push_back(&leaf);
    if (leaf.gone_for_good)
      return;
    const auto& siblings = leaf.parent->children;
    for (const auto* later : leaves_of({std::ranges::find(siblings, &leaf) + 1, siblings.end()}))
      sim_.require(!later->actor, "{} is stopped before {}", leaf.path, later->path);
  }

  void settle() {
    const auto is_settled = [this] {
      return actors_.finished() ||
             (actors_.health().up() && std::ranges::all_of(leaves_, [this](const member* leaf) {
                return static_cast<bool>(leaf->actor) == actors_.has(leaf->path) &&
                       (leaf->actor ? !leaf->gone_for_good
                                    : leaf->gone_for_good || leaf->restart != restart::always);
              }));
    };
    sim_.require(sim_.run_until(is_settled, sim_.now() + 1min), "the tree never recovers");
  }

  void expect(std::string_view what, members& seen, const members& wanted) {
    if (seen != wanted)
      sim_.require(false, "these should {}, in order: {}; but these did: {}", what,
                   paths_of(wanted), paths_of(seen));
    seen.clear();
  }

  void crash_one() {
    auto* failed = sim_.one_of(leaves_);
    sim_.note("{} crashes", failed->path);
    auto failed_at = sim_.now();
    auto life = lives_begun();
    request_stop(failed->actor, caf::exit_reason::kill);
    settle();

    members to_stop;
    const auto stop_others = [&, crashed = failed](const members& tops) {
      const auto leaves = leaves_of(tops);
      std::copy_if(leaves.rbegin(), leaves.rend(), std::back_inserter(to_stop), [&](member* leaf) {
        return leaf != crashed && std::ranges::count(to_stop, leaf) == 0;
      });
    };
    const auto last_end = [&] { return to_stop.empty() ? failed_at : to_stop.back()->ended_at; };
    while (failed->parent != nullptr && !spend_restart(*failed->parent, failed_at)) {
      failed = failed->parent;
      stop_others({failed});
      failed_at = last_end();
    }
    sim_.require(root_failures_ == (failed->parent ? 0 : 1), "the root's budget is miscounted");
    const auto restarted = failed->parent ? restarted_with(*failed) : members{};
    stop_others(restarted);
    expect("stop", stopped_, to_stop);
    expect("start", started_, leaves_of(restarted));
    if (!restarted.empty())
      check_backoff(*failed, failed_at - life.at(failed), failed_at, last_end());
    forget_restarts(restarted);
  }

  std::map<const member*, duration> lives_begun() const {
    std::map<const member*, duration> times;
    for (const auto& next : all_)
      times[&next] = next.started_at;
    return times;
  }

  static bool spend_restart(member& boss, duration at) {
    std::erase_if(boss.restarts,
                  [&](duration old) { return at - old > boss.policy.budget.within; });
    boss.restarts.push_back(at);
    return std::ssize(boss.restarts) <= boss.policy.budget.restarts;
  }

  static members restarted_with(member& failed) {
    const auto& siblings = failed.parent->children;
    switch (failed.parent->policy.strategy) {
    case strategy::one_for_one:
      return {&failed};
    case strategy::rest_for_one:
      return {std::ranges::find(siblings, &failed), siblings.end()};
    default:
      return siblings;
    }
  }

  void check_backoff(member& failed, duration lived, duration failed_at, duration all_stopped_at) {
    const auto& backoff = failed.parent->policy.backoff;
    failed.failures = lived >= backoff.most ? 1 : failed.failures + 1;
    const auto full = std::min(backoff.most, backoff.first * (1 << (failed.failures - 1)));
    const auto least = backoff.jitter > 0 ? full / 2 : full;
    const auto at = leaves_of(restarted_with(failed)).front()->started_at;
    sim_.require(at >= std::max(failed_at + least, all_stopped_at) &&
                     at <= std::max(failed_at + full, all_stopped_at),
                 "{} restarts after {} ms, with a backoff of {} ms", failed.path,
                 (at - failed_at).count(), full.count());
  }

  /// Each of these has begun a new life.
  static void forget_restarts(const members& restarted) {
    for (auto* next : restarted) {
      next->restarts.clear();
      next->started_at = leaves_of({next}).front()->started_at;
      forget_restarts(next->children);
    }
  }

  void strike() {
    if (stopping_ || actors_.finished())
      return;
    auto& leaf = *sim_.one_of(leaves_);
    auto& boss = *sim_.one_of(supervisors_);
    switch (sim_.between(0, 6)) {
    case 0:
      sim_.note("'{}' is killed", boss.path);
      return request_stop(actors_.find(boss.parent ? boss.path : "root").current(),
                          caf::exit_reason::kill);
    case 1:
      failing_starts_ = sim_.between(1, 3);
      return;
    case 2:
      sim_.note("{} is removed", leaf.path);
      leaf.gone_for_good = true;
      return actors_.remove(leaf.parent->path, leaf.id);
    case 3: {
      auto& added = add_member(boss);
      added.restart = sim_.one_of({restart::always, restart::on_failure, restart::never});
      sim_.note("{} is added", added.path);
      return actors_.add(boss.path, spec_of(added));
    }
    case 4:
      sim_.note("{} quits", leaf.path);
      return mailroom::detail::post(leaf.actor, 0);
    default:
      sim_.note("{} crashes", leaf.path);
      return request_stop(leaf.actor, caf::exit_reason::kill);
    }
  }

  world& sim_;
  std::deque<member> all_;
  members leaves_;
  members supervisors_;
  members started_;
  members stopped_;
  int failing_starts_ = 0;
  int root_failures_ = 0;
  bool stopping_ = false;
  tree actors_{sim_, sim_.add_machine()};
};

} // namespace

void supervision_schedule(world& sim) {
  orchard{sim}.play();
}

} // namespace simulation
