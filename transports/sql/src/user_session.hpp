#pragma once

#include "store.hpp"

#include <mailroom/database.hpp>

namespace mailroom::sql {

std::unique_ptr<transports::user_session> open_user_session(std::shared_ptr<store> shared,
                                                            instant deadline);

} // namespace mailroom::sql
