#include <mailroom/detail/caf_calls.hpp>

#include <caf/actor_system_config.hpp>
#include <caf/logger.hpp>

namespace mailroom::detail {
namespace {

caf::error failure_from(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& exception) {
    return failure(exception.what());
  } catch (...) {
    return failure("threw something that is not a std::exception");
  }
}

} // namespace

caf::error own_error(std::uint8_t code, caf::message context) {
  return {code, caf::atom("mailroom"), std::move(context)};
}

std::uint8_t own_code(const caf::error& cause) {
  return cause && cause.category() == caf::atom("mailroom") ? cause.code() : 0;
}

caf::error failure(std::string text) {
  return caf::make_error(caf::sec::runtime_error, std::move(text));
}

caf::error current_failure() {
  return failure_from(std::current_exception());
}

std::string describe(const caf::error& reason) {
  if (!reason)
    return "quit";
  if (reason == caf::exit_reason::kill)
    return "killed";
  if (reason == caf::exit_reason::user_shutdown)
    return "told to stop";
  if (reason.context().match_elements<std::string>())
    return reason.context().get_as<std::string>(0);
  return to_string(reason);
}

void keep_exception_text(caf::scheduled_actor* self) {
  self->set_exception_handler(caf::scheduled_actor::exception_handler{
      [](caf::scheduled_actor*, std::exception_ptr& thrown) { return failure_from(thrown); }});
}

void configure(caf::actor_system_config& config) {
  // Work stealing polls when idle.
  config.set("scheduler.policy", caf::atom("sharing"));
  // Without a limit, a busy actor never yields its thread.
  config.set("scheduler.max-throughput", 64);
  config.set("scheduler.max-threads", 2);
  config.set("logger.verbosity", caf::atom("quiet"));
}

void drop_delayed_messages(caf::actor_system& system) {
  system.clock().cancel_all();
}

void release_logger_on_this_thread(caf::actor_system& system) {
  if (caf::logger::current_logger() == &system.logger())
    caf::logger::set_current_actor_system(nullptr);
}

} // namespace mailroom::detail
