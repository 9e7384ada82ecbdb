#pragma once

// Looking at what is stored, and removing some of it.

#include "transport/registry.hpp"

namespace mailroom::redis {

transports::page browse(client& server, const layout& names, std::string_view destination,
                        std::int64_t from);
void remove(client& server, const layout& names, std::string_view destination,
            std::span<const std::int64_t> positions);
std::vector<destination_status> inspect(client& server, const layout& names, std::string_view only);

} // namespace mailroom::redis
