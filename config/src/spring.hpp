#pragma once

#include <mailroom/schema.hpp>

/// Spring Boot's connection settings as mailroom URLs. These throw usage_error.
namespace mailroom::detail {

/// From `spring.rabbitmq.*`, else `spring.kafka.*`.
std::optional<derived_default> spring_broker(const setting_reader& read);

/// From `spring.data.redis.*`.
std::optional<derived_default> spring_redis(const setting_reader& read);

/// From `spring.datasource.*`.
std::optional<derived_default> spring_data_source(const setting_reader& read);

} // namespace mailroom::detail
