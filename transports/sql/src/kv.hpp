#pragma once

#include "store.hpp"

#include <mailroom/kv.hpp>

namespace mailroom::sql {

/// What is announced after a push. No destination can have this name.
inline const std::string pushes_announcement = "#pushes";

/// The position of the newest push, or 0.
std::int64_t last_push(session& link);

std::unique_ptr<transports::kv_link> open_kv_link(std::shared_ptr<store> shared, instant deadline);
std::unique_ptr<transports::push_listener> read_pushes(std::shared_ptr<store> shared,
                                                       transports::push_handlers handlers);

} // namespace mailroom::sql
