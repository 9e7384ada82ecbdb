#pragma once

#include <mailroom/cache.hpp>
#include <mailroom/dead_letters.hpp>
#include <mailroom/detail/handler.hpp>
#include <mailroom/detail/promised_reply.hpp>
#include <mailroom/detail/send_call.hpp>
#include <mailroom/events.hpp>
#include <mailroom/health.hpp>
#include <mailroom/interceptor.hpp>
#include <mailroom/limits.hpp>
#include <mailroom/listener.hpp>
#include <mailroom/lock.hpp>
#include <mailroom/mirror.hpp>
#include <mailroom/options.hpp>
#include <mailroom/schedule.hpp>
#include <mailroom/sessions.hpp>
#include <mailroom/settings.hpp>
#include <mailroom/status.hpp>
#include <mailroom/transaction.hpp>

#include <functional>
#include <future>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mailroom {

class supervision_tree;

namespace testing {
class harness;
}

/// A program's connection to its messages. Any thread may use it.
class app {
public:
  /// Each throws usage_error for bad settings, and connects to nothing yet.
  app();
  app(int argc, const char* const* argv);
  explicit app(const mailroom::settings& settings);
  /// Stops, as stop() does.
  ~app();
  app(const app&) = delete;
  app& operator=(const app&) = delete;

  const mailroom::settings& settings() const;

  /// Returns the message's id once the broker has it durably. A send that threw may still arrive.
  /// Every kind of send waits while the destination is at its `max-backlog`.
  template <class T>
  std::string send(std::string_view destination, const T& value, const send_options& options = {}) {
    detail::send_call call{*runtime_, destination};
    call.add(value, options);
    return call.finish();
  }

  /// Waits only for room, under `max-backlog` and `mailroom.messaging.max-pending`. A message that
  /// could never be sent is refused at once; the future carries any other failure.
  template <class T>
  [[nodiscard]] std::future<std::string> send_async(std::string_view destination, const T& value,
                                                    const send_options& options = {}) {
    detail::send_call call{*runtime_, destination};
    call.add(value, options);
    return call.finish_async();
  }

  /// Never waits, so an event loop or an actor may call it. With no room it fails as `overloaded`.
  /// A message that could never be sent is refused by a throw, and `then` is not called.
  template <class T>
  void send_then(std::string_view destination, const T& value, const send_options& options,
                 send_callback then) {
    detail::send_call call{*runtime_, destination};
    call.add(value, options);
    call.finish_then(std::move(then), detail::patience::none);
  }

  /// Sends, and returns what the handler returned. Throws request_failed or request_timed_out.
  /// `Reply` may be void, or mailroom::message.
  template <class Reply, class T>
  Reply request(std::string_view destination, const T& value, const request_options& options = {}) {
    return request_async<Reply>(destination, value, options).get();
  }

  template <class Reply, class T>
  [[nodiscard]] std::future<Reply> request_async(std::string_view destination, const T& value,
                                                 const request_options& options = {}) {
    const detail::promised_reply<Reply> promised{max_depth()};
    auto future = promised.future();
    std::string scratch;
    start_request(destination, detail::payload_of(value, scratch, max_depth()), options, promised,
                  detail::patience::for_room);
    return future;
  }

  /// As send_then.
  template <class T>
  void request_then(std::string_view destination, const T& value, const request_options& options,
                    reply_callback then) {
    std::string scratch;
    const std::string_view payload = detail::payload_of(value, scratch, max_depth());
    start_request(destination, payload, options, std::move(then), detail::patience::none);
  }

  /// Sends values, or `outgoing{value, options}`, in order. A long batch goes in parts of a few
  /// MiB, or of what `max-backlog` has room for, so after a throw a first part may have been sent.
  template <class Range>
  void send_batch(std::string_view destination, Range&& values) {
    detail::send_call call{*runtime_, destination};
    call.add_all(values);
    call.finish();
  }

  template <class T>
  void send_batch(std::string_view destination, std::initializer_list<T> values) {
    send_batch(destination, std::span<const T>{values});
  }

  /// Runs `work(transaction&)` on a pooled connection to `mailroom.db.url`, commits, and returns
  /// what it returned. A throw rolls back. Every send on this thread meanwhile joins the
  /// transaction, as does a transaction inside it.
  template <class Work>
  auto transaction(Work&& work) {
    using result = std::remove_cvref_t<std::invoke_result_t<Work&, mailroom::transaction&>>;
    if constexpr (std::is_void_v<result>) {
      run_transaction(std::ref(work));
    } else {
      std::optional<result> returned;
      run_transaction([&](mailroom::transaction& opened) { returned.emplace(work(opened)); });
      return std::move(*returned);
    }
  }

  /// Sends within a transaction that the user's own code has begun, on a PGconn*, an sqlite3* or a
  /// MYSQL* to the database of `mailroom.db.url`.
  outbox adopt(native_handle connection);

  /// With a concurrency above 1, several threads call the one handler at once. What it returns is
  /// the reply to a request.
  template <class Handler>
  listener listen(std::string_view destination, const listen_options& options, Handler handler) {
    return add_listener(destination, options, 1,
                        detail::single_handler(std::move(handler), max_depth()));
  }

  template <class Handler>
  listener listen(std::string_view destination, Handler handler) {
    return listen(destination, {}, std::move(handler));
  }

  template <class Handler>
  listener listen_batch(std::string_view destination, const listen_options& options,
                        Handler handler) {
    return add_listener(destination, options, options.batch_size,
                        detail::batch_handler(std::move(handler), max_depth()));
  }

  template <class Handler>
  listener listen_batch(std::string_view destination, Handler handler) {
    return listen_batch(destination, {}, std::move(handler));
  }

  // State that replicas share, in the store of `mailroom.kv.url`. Each works before `start`, but
  // for schedules, and throws usage_error for bad options. The first cache, mirror or limit of an
  // app waits for one attempt to reach the store.
  template <class T>
  mailroom::cache<T> cache(std::string_view name) {
    return {detail::byte_cache{open_cache(name)}, max_depth()};
  }

  template <class T>
  mailroom::mirror<T> mirror(std::string_view name) {
    return {detail::byte_mirror{open_mirror(name)}, max_depth()};
  }

  mailroom::sessions sessions();
  mailroom::revocations revocations(std::string_view name);
  mailroom::rate_limiter rate_limiter(std::string_view name, const limit_options& options);
  mailroom::quota quota(std::string_view name, const quota_options& options);
  mailroom::lock lock(std::string_view name);
  mailroom::events events();

  /// From `start` on, calls `run()` or `run(const firing&)` on a thread of its own, at each firing
  /// and on one replica. It also works while the app runs.
  template <class Run>
  mailroom::schedule schedule(std::string_view name, const schedule_options& options, Run run) {
    if constexpr (std::is_invocable_v<Run&, const firing&>)
      return add_schedule(name, options, std::move(run));
    else
      return add_schedule(name, options, [run = std::move(run)](const firing&) mutable { run(); });
  }

  /// Tells this app from every other: the host's name, the process id and a random part.
  const std::string& instance_id() const;

  /// The first one added is the outermost.
  void intercept(interceptor added);

  /// Declares every group, then starts the listeners. Throws if the broker refuses; one that is
  /// only unreachable is tried for ever. An app starts once.
  void start();
  /// Drains the listeners and waits for queued sends. Sending still works afterwards. From a
  /// handler it does what request_stop does.
  void stop();
  /// Begins to drain, and makes run() return. It does not wait.
  void request_stop();

  /// Starts, waits for SIGTERM, SIGINT or request_stop, and stops. A second signal cuts the drain
  /// short. Returns an exit status, having logged any failure. `until`, if given, is asked many
  /// times a second whether to stop.
  int run(const std::function<bool()>& until = {});

  /// From now on the destination's messages are kept until this group has finished them.
  void declare(std::string_view destination, const declare_options& options = {});
  /// Drops a group and its backlog. False if there was none.
  bool forget(std::string_view destination, std::string_view group);
  mailroom::dead_letters dead_letters(std::string_view destination);
  /// In order of name. A dead-letter destination is listed itself only if a group reads it.
  std::vector<destination_status> status();
  /// What waits in the outbox and the spool.
  unsent_status unsent();
  mailroom::health health() const;

  /// Creates or upgrades the database's tables now, as any first use would. Returns a line that
  /// says how things stand.
  std::string migrate();
  /// The SQL that sets up an empty database. It connects to nothing, and is empty for a back end
  /// that has no tables.
  std::string schema_script() const;

private:
  friend class testing::harness;
  friend supervision_tree& tree_of(app& owner);
  friend const std::shared_ptr<detail::runtime>& runtime_of(app& owner) { return owner.runtime_; }

  std::size_t max_depth() const;
  void start_request(std::string_view destination, std::string_view payload,
                     const request_options& options, reply_callback then, detail::patience waits);
  std::shared_ptr<detail::cache_core> open_cache(std::string_view name);
  std::shared_ptr<detail::mirror_core> open_mirror(std::string_view name);
  mailroom::schedule add_schedule(std::string_view name, const schedule_options& options,
                                  std::function<void(const firing&)> run);
  void run_transaction(const std::function<void(mailroom::transaction&)>& work);
  listener add_listener(std::string_view destination, const listen_options& options,
                        std::size_t batch_size, detail::handler handler);

  std::shared_ptr<detail::runtime> runtime_;
};

} // namespace mailroom
