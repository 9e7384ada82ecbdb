// A small HTTP service whose replicas agree. `story`, beside this file, runs three of them.
//
//   gateway [--gateway.port=8080] [--url redis://localhost]

#include <mailroom/mailroom.hpp>

#include <httplib.h>

#include <atomic>
#include <condition_variable>
#include <iostream>
#include <thread>

namespace {

using namespace std::chrono_literals;
using httplib::Request;
using httplib::Response;

struct price {
  std::string product;
  std::string quoted_by;
};
BOOST_DESCRIBE_STRUCT(price, (), (product, quoted_by))

void answer(Response& response, int status, const std::string& text) {
  response.status = status;
  response.set_content(text + "\n", "text/plain");
}

/// Tells every replica's stream what this one has done.
void announce(mailroom::app& app, const std::string& news) {
  app.events().publish("news", app.instance_id() + " " + news);
}

void serve_sessions(mailroom::app& app, httplib::Server& http) {
  const auto sessions = app.sessions();
  const auto signed_in = [sessions](auto handle) {
    return [=](const Request& request, Response& response) {
      if (auto found = sessions.find(sessions.id_in(request.get_header_value("Cookie"))))
        handle(*found, request, response);
      else
        answer(response, 401, "who are you?");
    };
  };
  const auto attempts = app.rate_limiter("sign-in", {.rate = "5/1m", .service_rate = "1000/1m"});

  http.Post("/sign-in", [=, &app](const Request& request, Response& response) {
    const auto forwarded_for = request.get_header_value("X-Forwarded-For");
    if (const auto decision = attempts.check({request.remote_addr, forwarded_for}); !decision) {
      const auto wait = std::chrono::ceil<std::chrono::seconds>(decision.retry_after);
      response.set_header("Retry-After", std::to_string(wait.count()));
      return answer(response, 429, "too many attempts");
    }
    // A real service would look the password up.
    if (request.get_param_value("user").empty() || request.get_param_value("password") != "sesame")
      return answer(response, 401, "wrong password");
    const auto session = sessions.create(request.get_param_value("user"));
    response.set_header("Set-Cookie", sessions.cookie(session, false));
    announce(app, "signed someone in");
    answer(response, 200, "welcome");
  });
  http.Get("/me", signed_in([](mailroom::session& session, const Request&, Response& response) {
             answer(response, 200, session.user() + " likes " + session.get("likes").value_or("-"));
           }));
  http.Put("/me",
           signed_in([=](mailroom::session& session, const Request& request, auto& response) {
             session.set("likes", request.get_param_value("likes"));
             sessions.save(session) ? answer(response, 200, "noted")
                                    : answer(response, 401, "signed out meanwhile");
           }));
  http.Post("/sign-out", signed_in([=](mailroom::session& session, const Request&, auto& response) {
              sessions.end_all(session.user());
              response.set_header("Set-Cookie", sessions.expired_cookie(false));
              answer(response, 200, "signed out everywhere");
            }));
}

void serve_prices(mailroom::app& app, httplib::Server& http) {
  const auto prices = app.cache<price>("prices");
  const auto price_of = prices.wrap([&app](const std::string& product) {
    announce(app, "loaded " + product);
    return price{product, app.instance_id()};
  });
  http.Get("/prices/(\\w+)", [=](const Request& request, Response& response) {
    answer(response, 200, mailroom::codec<price>::encode(price_of(request.matches[1])));
  });
  http.Delete("/prices/(\\w+)", [=](const Request& request, Response& response) {
    prices.evict(request.matches[1].str());
    answer(response, 200, "evicted");
  });
}

void serve_exports(mailroom::app& app, httplib::Server& http) {
  const auto revoked = app.revocations("api-keys");
  const auto rows =
      app.quota("exported-rows", {.limit = 100, .per = mailroom::quota_period::month});
  http.Post("/exports/(\\d{1,9})", [=](const Request& request, Response& response) {
    const auto key = request.get_header_value("X-Api-Key");
    if (key.empty() || revoked.is_revoked(key))
      return answer(response, 403, "that key is no good");
    auto reserved = rows.reserve(key, std::stoi(request.matches[1]));
    if (!reserved)
      return answer(response, 429, "over the quota");
    reserved.commit();
    answer(response, 200, std::to_string(reserved.usage().remaining) + " rows left");
  });
  http.Delete("/api-keys/(\\w+)", [=](const Request& request, Response& response) {
    revoked.revoke(request.matches[1].str(), mailroom::wall_now() + 24h);
    answer(response, 200, "revoked");
  });
}

void serve_banner(mailroom::app& app, httplib::Server& http) {
  const auto banner = app.mirror<std::string>("banner");
  http.Get("/banner", [=](const Request&, Response& response) {
    answer(response, 200, banner.get().value.value_or("-"));
  });
  http.Put("/banner/(\\d{1,9})", [=](const Request& request, Response& response) {
    banner.compare_and_set(std::stoi(request.matches[1]), request.get_param_value("text"))
        ? answer(response, 200, "changed")
        : answer(response, 409, "someone else was first");
  });
}

/// One replica at a time is under maintenance.
void serve_maintenance(mailroom::app& app, httplib::Server& http) {
  struct maintenance {
    std::mutex mutex;
    std::optional<mailroom::held_lock> held;
  };
  const auto state = std::make_shared<maintenance>();
  const auto turn = app.lock("maintenance");
  http.Put("/maintenance", [=](const Request&, Response& response) {
    auto held = turn.try_acquire();
    if (!held)
      return answer(response, 409, "held by " + turn.owner().value_or("nobody now"));
    answer(response, 200, "fence " + std::to_string(held->fence()));
    const std::lock_guard lock{state->mutex};
    state->held = std::move(held);
  });
  http.Delete("/maintenance", [=](const Request&, Response& response) {
    const std::lock_guard lock{state->mutex};
    state->held.reset();
    answer(response, 200, "done");
  });
}

/// Server-sent events, from all replicas.
void serve_news(mailroom::app& app, httplib::Server& http) {
  http.Get("/news", [&app](const Request&, Response& response) {
    struct inbox {
      std::mutex mutex;
      std::condition_variable changed;
      std::string lines = ": listening\n\n";
    };
    const auto box = std::make_shared<inbox>();
    const auto subscription = app.events().subscribe("news", [box](const std::string& news) {
      const std::lock_guard lock{box->mutex};
      box->lines += "data: " + news + "\n\n";
      box->changed.notify_one();
    });
    response.set_chunked_content_provider(
        "text/event-stream",
        [box](std::size_t, httplib::DataSink& client) {
          std::unique_lock lock{box->mutex};
          box->changed.wait_for(lock, 500ms, [&] { return !box->lines.empty(); });
          const auto lines = std::exchange(box->lines, {});
          lock.unlock();
          return lines.empty() ? client.is_writable() : client.write(lines.data(), lines.size());
        },
        [subscription](bool) { subscription.stop(); });
  });
}

int run(mailroom::app& app) {
  httplib::Server http;
  for (const auto serve :
       {serve_sessions, serve_prices, serve_exports, serve_banner, serve_maintenance, serve_news})
    serve(app, http);
  http.set_exception_handler(
      [](const Request&, Response& response, const std::exception_ptr& thrown) {
        try {
          std::rethrow_exception(thrown);
        } catch (const mailroom::unavailable&) {
          answer(response, 503, "the store is down");
        } catch (const std::exception&) {
          answer(response, 400, "bad request");
        }
      });
  app.schedule("digest", {.cron = "* * * * * *"}, [&app](const mailroom::firing& due) {
    announce(app, "sent the digest of " + std::to_string(due.time.time_since_epoch().count()));
  });
  app.start();

  const int wanted = std::stoi(app.settings().find("gateway.port").value_or("8080"));
  const int port = wanted == 0 ? http.bind_to_any_port("127.0.0.1")
                               : (http.bind_to_port("127.0.0.1", wanted) ? wanted : -1);
  if (port < 0)
    throw mailroom::error{"cannot listen on that port; set gateway.port to another"};
  std::atomic<bool> has_ended = false;
  const std::jthread server{[&] {
    http.listen_after_bind();
    has_ended = true;
  }};
  const int status = app.run([&, told = false]() mutable {
    if (http.is_running() && !std::exchange(told, true))
      std::cout << "http://127.0.0.1:" << port << std::endl;
    return has_ended.load();
  });
  // A server that has not begun yet would not hear of it.
  while (!http.is_running() && !has_ended)
    std::this_thread::yield();
  http.stop();
  return status;
}

} // namespace

int main(int argc, char** argv) try {
  mailroom::app app{argc, argv};
  return run(app);
} catch (const std::exception& failure) {
  std::cerr << "gateway: " << failure.what() << '\n';
  return dynamic_cast<const mailroom::usage_error*>(&failure) != nullptr ? 2 : 1;
}
