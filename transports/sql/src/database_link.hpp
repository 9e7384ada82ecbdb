#pragma once

#include "store.hpp"

#include <mailroom/database.hpp>

namespace mailroom::sql {

std::unique_ptr<transports::database_link> open_database_link(std::shared_ptr<store> shared,
                                                              instant deadline);

} // namespace mailroom::sql
