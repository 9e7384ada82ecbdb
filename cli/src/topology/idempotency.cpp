#include "topology/idempotency.hpp"

#include "io/text.hpp"
#include "topology/outlet.hpp"

#include <mailroom/detail/stable_hash.hpp>
#include <mailroom/log.hpp>

#include <thread>

namespace mailroom::cli {
namespace {

constexpr std::size_t most_keys = 100'000;
constexpr std::size_t most_bytes_of_answers = 32 << 20;
constexpr std::size_t largest_shared = 64 << 10;
constexpr std::chrono::hours shared_for{24};

struct stored_answer {
  std::uint64_t body_hash;
  int status;
  std::string body_base64;
};
BOOST_DESCRIBE_STRUCT(stored_answer, (), (body_hash, status, body_base64))

/// After any other answer the key is free again.
bool was_sent(const http_response& response) {
  return response.status < 300 || response.status == 502 || response.status == 504;
}

http_response replayed(http_response earlier, bool has_same_body) {
  if (!has_same_body)
    return http_error(422, "this Idempotency-Key came before with another body; use a new key");
  earlier.headers = {{"Idempotent-Replayed", "true"}};
  return earlier;
}

} // namespace

bool shares_answers(const settings& configured) {
  const auto is_local = [&](std::string_view setting) {
    const auto scheme = configured.address(setting).scheme;
    return scheme == "sqlite" || scheme == "memory";
  };
  try {
    // A spool is there so that no request waits for a server.
    return configured.text("mailroom.messaging.spool").empty() &&
           configured.address("mailroom.messaging.url").scheme != "memory" &&
           (is_local("mailroom.messaging.url") || !is_local("mailroom.kv.url"));
  } catch (const usage_error&) {
    return false; // Spring's settings name a store that we cannot use.
  }
}

idempotency::~idempotency() {
  std::unique_lock lock{mutex_};
  thread_ended_.wait(lock, [this] { return threads_ == 0; });
}

void idempotency::once(const std::string& id, std::string_view body, submission submit,
                       const http_responder& respond) {
  const auto hash = detail::stable_hash(body);
  if (auto earlier = begin(id, hash))
    return respond(std::move(*earlier));
  const auto finish = [this, id, respond](http_response response) {
    end(id, response);
    respond(std::move(response));
  };
  if (!is_shared_)
    return submit(finish);

  // The store's calls wait. There is at most one of these threads for each connection.
  count_thread(1);
  try {
    std::thread{[this, id, hash, finish, submit = std::move(submit)] {
      finish(through_the_store(id, hash, submit));
      count_thread(-1);
    }}.detach();
  } catch (const std::system_error&) {
    finish(http_error(503, "the server is too busy; try again"));
    count_thread(-1);
  }
}

void idempotency::count_thread(int change) {
  const std::lock_guard lock{mutex_};
  threads_ += change;
  thread_ended_.notify_all();
}

/// Of all the replicas that miss a key at once, a cache lets one load it, and the others wait.
http_response idempotency::through_the_store(const std::string& id, std::uint64_t body_hash,
                                             const submission& submit) {
  std::optional<http_response> fresh;
  const auto submit_and_wait = [&] {
    const auto promised = std::make_shared<std::promise<http_response>>();
    auto answer = promised->get_future();
    submit([promised](http_response response) { promised->set_value(std::move(response)); });
    fresh = answer.get();
  };
  try {
    const auto answers = owner_.cache<stored_answer>("idempotency-keys");
    const auto earlier = answers.get(id, [&]() -> std::optional<stored_answer> {
      submit_and_wait();
      const auto kept =
          fresh->body.size() <= largest_shared
              ? *fresh
              : http_error(410,
                           "this Idempotency-Key was handled, and its reply was too large to keep");
      // Put, and not returned, since only a put can name a lifetime.
      if (was_sent(*fresh))
        answers.put(id, {body_hash, kept.status, base64_of(kept.body)}, shared_for);
      return std::nullopt;
    });
    if (earlier) {
      const auto body = from_base64(earlier->body_base64).value_or("");
      return replayed({earlier->status, body, content_type_of(body)},
                      earlier->body_hash == body_hash);
    }
  } catch (const std::exception& cause) {
    log::debug(cause.what());
  }
  if (!fresh)
    submit_and_wait();
  return std::move(*fresh);
}

/// Empty if the key is new; then end() must follow.
std::optional<http_response> idempotency::begin(const std::string& id, std::uint64_t body_hash) {
  const std::lock_guard lock{mutex_};
  const auto [found, is_new] = entries_.try_emplace(id, entry{body_hash});
  if (is_new)
    return std::nullopt;
  if (!found->second.response)
    return http_error(409, "a request with this Idempotency-Key is under way; try again");
  return replayed(*found->second.response, found->second.body_hash == body_hash);
}

void idempotency::end(const std::string& id, const http_response& response) {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(id);
  if (!was_sent(response)) {
    entries_.erase(found);
    return;
  }
  bytes_ += response.body.size();
  found->second.response = response;
  answered_.push_back(&found->first);
  for (; answered_.size() > most_keys || bytes_ > most_bytes_of_answers; answered_.pop_front())
    bytes_ -= entries_.extract(*answered_.front()).mapped().response->body.size();
}

} // namespace mailroom::cli
