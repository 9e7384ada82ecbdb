#pragma once

#include "messaging/dispatcher.hpp"

#include <mailroom/delivery.hpp>
#include <mailroom/supervisor.hpp>

namespace mailroom::detail {

class runtime;

struct worker_setup {
  std::shared_ptr<dispatcher> work;
  std::function<void(handling&)> handler;
  runtime* owner;
};

/// The actor that runs a listener's handler, on a thread that may block.
child_spec worker(std::string id, int index, const worker_setup& setup);

} // namespace mailroom::detail
