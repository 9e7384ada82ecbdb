#pragma once

#include "conformance/sandbox.hpp"

#include <mailroom/kv.hpp>

#include <thread>

namespace mailroom::test {

/// Replicas of one application, in a namespace of their own on the test's store.
struct fleet {
  explicit fleet(overrides shared = {}) : shared{std::move(shared)} {}

  /// The deadlines are so long that a busy machine does not pass for an outage.
  settings with(overrides changes = {}) const {
    changes.insert(shared.begin(), shared.end());
    changes.insert({{"kv.url", "${mailroom.messaging.url}"},
                    {"kv.namespace", box.orders},
                    {"kv.timeout", "30s"},
                    {"cache.timeout", "30s"},
                    {"limiter.timeout", "30s"}});
    return box.with(changes);
  }

  std::string scheme() const { return a.settings().address("mailroom.kv.url").scheme; }

  const sandbox box;
  const overrides shared;
  app a{with()};
  app b{with()};
};

/// The contract itself, below the features.
struct bare_store {
  explicit bare_store(const settings& from)
      : transport{transports::open(from.address("mailroom.kv.url"), "mailroom.kv.url", from)},
        link{transport->kv()->open_kv(steady_now() + deadline)} {}

  transports::kv_operation run(transports::kv_operation operation) const {
    link->set_deadline(steady_now() + deadline);
    link->run({&operation, 1});
    return operation;
  }

  void clear(const std::string& space) const {
    for (transports::kv_operation page; !page.applied;)
      page = run({.action = transports::kv_action::clear, .space = space, .value = page.found});
  }

  std::unique_ptr<transports::transport> transport;
  std::unique_ptr<transports::kv_link> link;
};

inline void in_parallel(int threads, const std::function<void(int)>& work) {
  std::vector<std::future<void>> all;
  all.reserve(threads);
  for (int index = 0; index < threads; ++index)
    all.push_back(std::async(std::launch::async, work, index));
  for (auto& each : all)
    each.get();
}

} // namespace mailroom::test
