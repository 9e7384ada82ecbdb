#include "topology/components.hpp"

#include "io/json_fields.hpp"
#include "topology/poster.hpp"
#include "work/worker.hpp"

#include <mailroom/log.hpp>

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

namespace mailroom::cli {
namespace {

using namespace std::chrono_literals;

#ifdef MAILROOM_CAN_POST
constexpr bool can_post = true;
#else
constexpr bool can_post = false;
#endif

constexpr const char* spool_setting = "mailroom.messaging.spool";

class route_table {
public:
  route_table(const blueprint& plan, const settings& configured)
      : rules_{plan.route},
        max_depth_{static_cast<std::size_t>(configured.integer("mailroom.limits.json-depth"))} {
    for (const auto& each : rules_)
      if (!each.field.empty())
        paths_.emplace_back(each.field);
  }
  route_table(const route_table&) = delete;
  route_table& operator=(const route_table&) = delete;

  /// The first that fits. Throws reject.
  const rule& rule_for(const message& received) const {
    const auto headers = received.headers();
    std::optional<json_fields> fields;
    const auto value_for = [&](const rule& each) -> const std::string* {
      if (each.field.empty())
        return find_header(headers, each.header);
      if (!fields)
        fields = find_fields(received.payload(), paths_, max_depth_);
      const auto& found = fields->found[std::ranges::find(paths_, each.field) - paths_.begin()];
      return found.has_value() ? &found.text : nullptr;
    };
    for (const auto& each : rules_) {
      if (each.takes_all())
        return each;
      const auto* const value = value_for(each);
      if (value != nullptr && (each.equals.empty() || std::ranges::count(each.equals, *value) > 0))
        return each;
    }
    throw reject{"no rule of the route fits; end it with a rule that has only to, or drop: true"};
  }

private:
  std::vector<rule> rules_;
  std::vector<std::string_view> paths_; // Into rules_.
  std::size_t max_depth_;
};

message_handler route_handler(const blueprint& plan, const settings& configured,
                              std::shared_ptr<outlet> output) {
  return [table = std::make_shared<route_table>(plan, configured),
          output = std::move(output)](const message& received, delivery& current) {
    if (const auto& chosen = table->rule_for(received); chosen.drop)
      current.reply("");
    else
      output->forward(current.defer(), chosen.to);
  };
}

message_handler command_handler(std::string name, std::shared_ptr<worker> command,
                                std::shared_ptr<outlet> output) {
  return [name = std::move(name), command = std::move(command),
          output = std::move(output)](const message& received, delivery& current) {
    try {
      const bool wanted = output->wants_output(received);
      const auto result = command->handle(received, current, wanted);
      if (wanted)
        output->put_out(current.defer(), result);
    } catch (const system_failure& cause) {
      // The other components carry on, and this one will once the cause is mended.
      log::outage(fmt::format("{}: {}; the message stays queued", name, cause.what()));
      std::this_thread::sleep_for(1s);
      throw retry_after{0ms};
    }
  };
}

listen_options options_of(const blueprint& plan, const settings& configured) {
  if constexpr (can_post)
    if (plan.role == poster)
      return post_options(plan, configured);
  return plan.role == runner ? plan.listener.for_command() : plan.listener.options;
}

stopper start_listener(const blueprint& plan, const topology& whole, site& here) {
  auto& source = here.at(plan.listen_url);
  auto output = std::make_shared<outlet>(plan, source, here.at(plan.url));
  std::shared_ptr<worker> command;
  message_handler handle;
  if (plan.role == runner) {
    command = std::make_shared<worker>(find_program(plan.command, whole.folder),
                                       environment{whole.settings, true, plan.env}, plan.listener,
                                       whole.settings);
    handle = command_handler(plan.name, command, std::move(output));
  } else if (plan.role == router) {
    handle = route_handler(plan, whole.settings, std::move(output));
  } else if (plan.role == bridge) {
    handle = [output, to = plan.to](const message&, delivery& current) {
      output->forward(current.defer(), to);
    };
  } else if constexpr (can_post) {
    handle = post_handler(plan, whole, std::move(output));
  }
  const auto running =
      source.app.listen(plan.listen, options_of(plan, whole.settings), std::move(handle));
  here.listen_at(source);
  return [running, command] {
    running.stop();
    if (command)
      command->close();
  };
}

/// A firing comes only once, so its message is tried until the broker is back.
stopper start_timer(const blueprint& plan, site& here) {
  auto& target = here.at(plan.url).app;
  const auto fire = [plan, &target, output = stamp{plan, target.settings()}](const firing& due) {
    const auto time = cron{plan.cron, plan.zone}.format(due.time);
    const auto payload = plan.payload.value_or(fmt::format(R"({{"time":"{}"}})", time));
    send_options options{.headers = plan.headers,
                         .id = derived_id(plan.name, time, target.settings())};
    output.apply(payload, options);
    while (true) {
      try {
        target.send(plan.to, payload, options);
        return;
      } catch (const unavailable&) {
        if (due.stop_token.stop_requested())
          throw;
        std::this_thread::sleep_for(200ms);
      }
    }
  };
  const auto running =
      here.main().app.schedule(plan.name, {.cron = plan.cron, .zone = plan.zone}, fire);
  return [running] { running.stop(); };
}

void check_timer(const blueprint& plan, site& here) {
  plan.blame("cron", [&] { cron{plan.cron}; });
  plan.blame("zone", [&] { cron{plan.cron, plan.zone}; });
  plan.blame("key", [&] {
    send_options ignored;
    stamp{plan, here.main().app.settings()}.apply(plan.payload.value_or(R"({"time":0})"), ignored);
  });
  plan.blame("cron", [&] { start_timer(plan, here); });
}

/// What the kernel would only say at the first message.
void check_script(const program& command) {
  std::string start(256, '\0');
  std::ifstream{command.path}.read(start.data(), std::ssize(start) - 1);
  if (start.front() == '\0' || start.starts_with("\177ELF"))
    return;
  if (!start.starts_with("#!"))
    throw usage_error{fmt::format("'{}' is not a program; a script must start with a #! line",
                                  command.arguments.front())};
  const auto line = start.substr(0, start.find('\n'));
  const auto from = line.find_first_not_of("#! \t");
  const auto interpreter =
      from == std::string::npos ? "" : line.substr(from, line.find_first_of(" \t", from) - from);
  if (line.ends_with('\r') ||
      (interpreter.starts_with('/') && ::access(interpreter.c_str(), X_OK) != 0))
    throw usage_error{
        fmt::format("the interpreter of '{}' does not exist; check its #! line, and that its "
                    "line ends are not CRLF",
                    command.arguments.front())};
}

void check_command(const blueprint& plan, const std::string& folder) {
  const auto& name = plan.command.front();
  if (plan.command.size() == 1 && name.find(' ') != std::string::npos &&
      ::access((std::filesystem::path{folder} / name).c_str(), F_OK) != 0)
    throw usage_error{
        "there is no shell; write each word apart, as in [python3, ship.py] or [sh, -c, 'a | b']"};
  check_script(find_program(plan.command, folder));
}

void check_output(const blueprint& plan, site& here) {
  broker* target = nullptr;
  plan.blame("url", [&] { target = &here.at(plan.url); });
  for (const auto& each : plan.targets())
    plan.blame(plan.role == router ? "route" : "to",
               [&] { target->app.send_batch(each.destination, std::span<const std::string>{}); });
  for (const auto& [key, able] :
       {std::pair{"priority", target->has_priority}, {"delay", target->has_delay}})
    if (plan.has(key) && !able)
      plan.refuse(key, fmt::format("this back end cannot honour {}; drop it, or use another", key));
}

void check_component(const blueprint& plan, const topology& whole, site& here) {
  check_output(plan, here);
  if (plan.role == runner)
    plan.blame("command", [&] { check_command(plan, whole.folder); });
  if (plan.role == poster) {
    if constexpr (can_post)
      check_post(plan, whole.folder);
    else
      plan.refuse("post",
                  "this mailroom cannot post; build it with libcurl4-openssl-dev and libssl-dev");
  }
  if (plan.role == timer)
    check_timer(plan, here);
  if (plan.listen.empty())
    return;
  broker* source = nullptr;
  plan.blame("listen-url", [&] { source = &here.at(plan.listen_url); });
  plan.blame("listen",
             [&] { source->app.send_batch(plan.listen, std::span<const std::string>{}); });
  plan.blame("", [&] {
    source->app.listen(plan.listen, options_of(plan, whole.settings), [](const message&) {});
  });
}

} // namespace

site::site(const topology& plan, purpose use) : sources_{plan.sources} {
  sources_.flags.emplace_back(spool_setting, "");
  main_ =
      std::make_unique<broker>(use == purpose::running ? plan.settings : settings::load(sources_));
}

site::~site() {
  // Each may still call back into another, and into the door.
  drain();
  main_->app.stop();
  for (const auto& [url, other] : others_)
    other->app.stop();
}

broker& site::at(const std::string& url) {
  if (url.empty())
    return *main_;
  if (const auto found = others_.find(url); found != others_.end())
    return *found->second;
  auto from = sources_;
  from.flags.emplace_back("mailroom.messaging.url", as_literal(url));
  // With the main database as its own, this app would sweep that outbox into the wrong broker.
  const bool is_main_database =
      parse_url(url).redacted == main_->app.settings().describe("mailroom.db.url").value;
  from.flags.emplace_back("mailroom.db.url", is_main_database ? "memory:" : as_literal(url));
  return *others_.emplace(url, std::make_unique<broker>(settings::load(from))).first->second;
}

void site::listen_at(broker& source) {
  if (&source == main_.get() || runs_.contains(&source))
    return;
  source.app.start();
  // Each app hears the signals for itself, so all drain at once.
  runs_[&source] = std::async(std::launch::async, [this, &source] {
    const int status = source.app.run([] { return false; });
    main_->app.request_stop();
    return status;
  });
}

int site::drain() {
  for (const auto& [source, run] : runs_)
    source->app.request_stop();
  int status = 0;
  for (auto& [source, run] : std::exchange(runs_, {}))
    status = std::max(status, run.get());
  return status;
}

mailroom::console& site::console() {
  return console_ ? *console_ : console_.emplace(main_->app);
}

front_door& site::door() {
  return door_ ? *door_ : door_.emplace(main_->app, console());
}

void check_components(const topology& plan) {
  site rehearsal{plan, site::purpose::checking};
  for (const auto& each : plan.components)
    if (each.selected)
      check_component(each, plan, rehearsal);
}

stopper start_component(const blueprint& plan, const topology& whole, site& here) {
  if (plan.role == timer)
    return start_timer(plan, here);
  if (plan.role != intake)
    return start_listener(plan, whole, here);
  auto& door = here.door();
  return [&door, route = door.open(plan, here.at(plan.url))] { door.close(route); };
}

} // namespace mailroom::cli
