#include <mailroom/console.hpp>

#include "operations/assets.hpp"
#include "operations/console_api.hpp"
#include "operations/health_check.hpp"
#include "state/names.hpp"

#include <mailroom/caf.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom {
namespace {

/// The app's own console, which stays empty where the program takes charge of that.
using console_slot = std::optional<console>;
constexpr auto console_key = "console";

std::string console_address(const settings& from) {
  const auto address = from.text("mailroom.http.address");
  return address.empty() ? "127.0.0.1:8780" : address;
}

std::string token_field(std::string_view encoded) {
  try {
    return detail::fields_of(encoded)["token"];
  } catch (const usage_error&) {
    return {};
  }
}

} // namespace

class console::parts {
public:
  explicit parts(app& owner)
      : runtime_{*runtime_of(owner)},
        server_{std::in_place, owner, console_address(owner.settings())},
        gate_{owner.settings(), server_->has_tls()}, sampler_{owner, readers_},
        api_{owner, gate_, readers_, sampler_} {
    add_page();
    api_.add_routes(*server_);
    for (const std::string prefix : {"", "/actuator"})
      add_health(prefix + "/health");
    for (const auto* path : {"/metrics", "/actuator/prometheus"})
      add_get(
          path, [this](auto&&, const auto& respond) { readers_.add(sampler_.metrics(), respond); },
          std::bind_front(&detail::gate::screen_scrape, &gate_));
  }

  ~parts() {
    server_.reset();
    if (has_actors_)
      runtime_.tree().remove("actors", "console").wait();
  }

  parts(const parts&) = delete;
  parts& operator=(const parts&) = delete;

  void start() {
    std::call_once(started_, [this] {
      runtime_.tree().add("actors", supervisor("console", {}));
      has_actors_ = true;
      readers_.start(runtime_, "answers");
      sampler_.start();
      api_.start();
      server_->start();
      log::info(fmt::format("the console is at {}/", server_->url()));
    });
  }

  http_server& server() { return *server_; }

  std::string sign_in_link() const {
    auto url = server_->url();
    // A browser cannot open the address that stands for all.
    for (const auto& [any, local] :
         {std::pair{"//0.0.0.0:", "//127.0.0.1:"}, {"//[::]:", "//[::1]:"}})
      if (const auto at = url.find(any); at != std::string::npos)
        url.replace(at, std::string_view{any}.size(), local);
    return fmt::format("{}/?token={}", url, detail::escaped(gate_.token()));
  }

private:
  void add_get(std::string_view path, decltype(http_route::handle) handle,
               decltype(http_route::screen) screen = {}) {
    server_->add({"GET", std::string{path}, "", std::move(handle), std::move(screen), 0});
  }

  void add_page() {
    for (const auto& next : detail::console_assets()) {
      const auto content = [&next] {
        return detail::hardened({200, std::string{next.body}, std::string{next.content_type}});
      };
      if (next.path != "/")
        add_get(
            next.path, [content](auto&&, const auto& respond) { respond(content()); },
            std::bind_front(&detail::gate::screen_read, &gate_));
      else
        add_get(next.path, [this, content](const http_request& request, const auto& respond) {
          const auto given = token_field(request.query);
          respond(given.empty() && gate_.knows(request) ? content()
                                                        : gate_.sign_in(request, given));
        });
    }
    server_->add({.method = "POST",
                  .path = "/sign-in",
                  .handle =
                      [this](const http_request& request, const http_responder& respond) {
                        respond(gate_.sign_in(request, token_field(request.body)));
                      },
                  .largest_body = 16 << 10});
  }

  void add_health(const std::string& path) {
    add_get(path, [this](const http_request& request, const http_responder& respond) {
      readers_.add(health_.whole(gate_.knows(request)), respond);
    });
    add_get(path + "/liveness",
            [this](auto&&, const auto& respond) { respond(detail::hardened(health_.liveness())); });
    add_get(path + "/readiness", [this](auto&&, const auto& respond) {
      respond(detail::hardened(health_.readiness()));
    });
  }

  detail::runtime& runtime_;
  std::optional<http_server> server_; // Made first and ended first.
  detail::gate gate_;
  detail::answer_desk readers_;
  detail::health_check health_{runtime_, readers_};
  detail::sampler sampler_;
  detail::console_api api_;
  std::once_flag started_;
  bool has_actors_ = false;
};

console::console(app& owner) : parts_{std::make_unique<parts>(owner)} {
  withhold(owner);
}

console::~console() = default;

void console::withhold(app& owner) {
  runtime_of(owner)->state.one<console_slot>(console_key,
                                             [] { return std::make_shared<console_slot>(); });
}

void console::start() {
  parts_->start();
}

http_server& console::server() {
  return parts_->server();
}

std::string console::sign_in_link() const {
  return parts_->sign_in_link();
}

void detail::serve_console_if_set(app& owner) {
  auto& state = runtime_of(owner)->state;
  if (owner.settings().text("mailroom.http.address").empty() || runtime_of(owner)->stop_requested())
    return;
  const auto slot = state.one<console_slot>(console_key, [&] {
    auto made = std::make_shared<console_slot>(std::in_place, owner);
    state.before_closing([made] { made->reset(); });
    return made;
  });
  if (*slot)
    (*slot)->start();
}

} // namespace mailroom
