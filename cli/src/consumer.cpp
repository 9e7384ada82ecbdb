#include "consumer.hpp"

#include "io/descriptor.hpp"
#include "io/output.hpp"

#include <algorithm>

namespace mailroom::cli {
namespace {

struct ending {
  listener source;
  std::atomic<bool> reached = false;
  std::atomic<bool> failed = false;

  void reach() {
    source.stop();
    reached = true;
  }
};

bool needs_repair(const app& owner) {
  return std::ranges::any_of(owner.health().components, [](const component& each) {
    return each.state == condition::needs_repair;
  });
}

} // namespace

option consumer::idle_option() {
  return {"--idle", "DURATION", "Exit after this long with nothing received or running"};
}

consumer::consumer(const arguments& given, const settings& configured)
    : destination_{given.operands.front()}, idle_{given.time("--idle")}, app_{configured} {}

int consumer::run(const listen_options& options, handler handle) {
  const auto end = std::make_shared<ending>();
  // Weak, because the listener owns the handler.
  const auto guarded = [weak = std::weak_ptr{end},
                        handle = std::move(handle)](const message& received, delivery& current) {
    const auto end = weak.lock();
    if (!end)
      throw retry_after{duration::zero()};
    try {
      if (!handle(received, current))
        end->reach();
    } catch (const system_failure& cause) {
      if (!end->failed.exchange(true))
        print_error(std::string{cause.what()} + "; the message stays queued");
      end->reach();
      throw retry_after{duration::zero()};
    }
  };
  end->source = app_.listen(destination_, options, guarded);

  const int status = app_.run([&] {
    // The library has logged the cause.
    if (needs_repair(app_))
      end->failed = true;
    return end->reached || end->failed || (idle_ && end->source.idle_for() > *idle_);
  });
  // Asked again, as it may be the last acknowledgements that could not be stored.
  const bool failed = end->failed || needs_repair(app_);
  return status == exit_success && failed ? exit_failure : status;
}

} // namespace mailroom::cli
