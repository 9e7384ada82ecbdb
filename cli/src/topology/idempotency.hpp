#pragma once

#include <mailroom/app.hpp>
#include <mailroom/http_server.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <unordered_map>

namespace mailroom::cli {

/// Whether answers to keys are kept in `mailroom.kv.url` too, for restarts and other replicas.
bool shares_answers(const settings& configured);

/// Remembers what each request with an Idempotency-Key was answered. Any thread may use it.
class idempotency {
public:
  /// Calls its responder once, and does not throw.
  using submission = std::function<void(const http_responder&)>;

  explicit idempotency(app& owner) : owner_{owner} {}
  /// Waits for the requests under way, so stop the apps first.
  ~idempotency();
  idempotency(const idempotency&) = delete;
  idempotency& operator=(const idempotency&) = delete;

  /// Responds as before if `id` has come before, and otherwise as `submit` does. It never waits.
  void once(const std::string& id, std::string_view body, submission submit,
            const http_responder& respond);

private:
  struct entry {
    std::uint64_t body_hash;
    std::optional<http_response> response{};
  };

  std::optional<http_response> begin(const std::string& id, std::uint64_t body_hash);
  void end(const std::string& id, const http_response& response);
  http_response through_the_store(const std::string& id, std::uint64_t body_hash,
                                  const submission& submit);
  void count_thread(int change);

  app& owner_;
  bool is_shared_ = shares_answers(owner_.settings());
  std::mutex mutex_;
  std::unordered_map<std::string, entry> entries_;
  std::deque<const std::string*> answered_; // Oldest first.
  std::size_t bytes_ = 0;
  int threads_ = 0;
  std::condition_variable thread_ended_;
};

} // namespace mailroom::cli
