#pragma once

#include "world.hpp"

#include "hierarchy.hpp"

namespace simulation {

/// The real supervisors, less `supervision_tree`, whose calls wait for other threads.
class tree {
public:
  tree(world& sim, machine& host) : sim_{sim}, host_{host} {}
  ~tree() { destroy(); }
  tree(const tree&) = delete;
  tree& operator=(const tree&) = delete;

  void start(mailroom::supervisor_spec root, std::function<void(const std::string&)> on_failure) {
    std::unique_lock lock{nodes_->mutex};
    nodes_->on_failure = std::move(on_failure);
    root_ = nodes_->adopt(nullptr, mailroom::supervisor("root", std::move(root)));
    nodes_->launch(root_, lock);
  }

  mailroom::child_ref find(std::string path) const { return {nodes_->directory, std::move(path)}; }
  mailroom::health health() const { return nodes_->directory->health(); }
  bool finished() const { return nodes_->finished; }

  void add(std::string_view parent, const mailroom::child_spec& child) {
    nodes_->add(parent, child);
  }
  void remove(std::string_view parent, std::string_view id) { nodes_->remove(parent, id); }
  bool has(std::string_view path) const { return nodes_->lookup(path) != nullptr; }

  void stop() {
    nodes_->stop_by = mailroom::instant::max();
    mailroom::detail::request_stop(root_->actor, caf::exit_reason::user_shutdown);
  }

  /// Ends every actor in no time, and frees the machine.
  void destroy() {
    if (!root_)
      return;
    nodes_->abandoned = true;
    stop();
    for (const auto& [path, node] : nodes_->nodes)
      mailroom::detail::request_stop(node->actor, caf::exit_reason::kill);
    sim_.wipe(host_);
    root_.reset();
  }

private:
  world& sim_;
  machine& host_;
  std::shared_ptr<mailroom::detail::hierarchy> nodes_ =
      std::make_shared<mailroom::detail::hierarchy>(world::system_of(host_));
  mailroom::detail::node_ptr root_;
};

} // namespace simulation
