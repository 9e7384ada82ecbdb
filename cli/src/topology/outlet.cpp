#include "topology/outlet.hpp"

#include "io/json_fields.hpp"
#include "io/text.hpp"
#include "work/worker.hpp"

#include <mailroom/backend.hpp>
#include <mailroom/console.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <fmt/core.h>

namespace mailroom::cli {
namespace {

/// A message that can never be sent as it is gains nothing from a retry.
void fail(deferred& input) {
  try {
    throw;
  } catch (const usage_error& cause) {
    input.fail(reject{cause.what()});
  } catch (...) {
    input.fail(std::current_exception());
  }
}

void erase_header(header_map& headers, std::string_view name) {
  std::erase_if(headers, [&](const auto& header) { return boost::iequals(header.first, name); });
}

send_options carried_over(const message& input, const broker& target) {
  send_options options{.key = std::string{input.key()},
                       .headers = input.headers(),
                       .id = std::string{input.id()},
                       .priority = target.has_priority ? input.priority() : 0};
  if (const auto expiry = input.expires_at())
    options.expires = std::max(*expiry - wall_now(), duration{1});
  if (!awaits_reply(input))
    options.headers.erase(std::string{reply_to_header});
  return options;
}

} // namespace

broker::broker(const settings& configured) : app{configured} {
  // A process has one console, however many brokers it has.
  console::withhold(app);
  const auto able = transports::open(configured)->capabilities();
  has_priority = able.priority;
  has_delay = able.delay;
}

std::string derived_id(std::string_view component, std::string_view source,
                       const settings& configured) {
  constexpr std::size_t uuid_size = 36;
  auto id = fmt::format("{}:{}", component, source);
  if (id.size() <= uuid_size || std::ssize(id) <= configured.integer("mailroom.limits.name"))
    return id;
  return to_string(
      boost::uuids::name_generator_sha1{boost::uuids::ns::url()}(id.data(), id.size()));
}

std::string content_type_of(std::string_view payload) {
  constexpr std::size_t deepest = 1024;
  if (find_fields(payload, {}, deepest).problem.empty())
    return "application/json";
  return as_utf8(payload) == payload ? "text/plain; charset=utf-8" : "application/octet-stream";
}

const std::string* find_header(const header_map& headers, std::string_view name) {
  auto found = headers.find(name);
  if (found == headers.end())
    found = std::ranges::find_if(headers,
                                 [&](const auto& it) { return boost::iequals(it.first, name); });
  return found != headers.end() ? &found->second : nullptr;
}

stamp::stamp(blueprint plan, const settings& configured)
    : plan_{std::move(plan)},
      max_depth_{static_cast<std::size_t>(configured.integer("mailroom.limits.json-depth"))} {}

void stamp::apply(std::string_view payload, send_options& options) const {
  if (const std::string_view path = plan_.key; !path.empty()) {
    auto read = find_fields(payload, {&path, 1}, max_depth_);
    if (!read.found[0].can_be_key())
      throw usage_error{
          fmt::format("the payload must be JSON with a string or number '{}', its key{}{}", path,
                      read.problem.empty() ? "" : ": ", read.problem)};
    options.key = std::move(read.found[0].text);
  } else if (!plan_.key_header.empty()) {
    const auto* const key = find_header(options.headers, plan_.key_header);
    if (key == nullptr)
      throw usage_error{fmt::format("the header '{}' must give the key", plan_.key_header)};
    options.key = *key;
  }
  options.priority = plan_.priority.value_or(options.priority);
  options.delay = plan_.delay;
  if (plan_.expires)
    options.expires = plan_.expires;
}

outlet::outlet(const blueprint& plan, broker& from, broker& to)
    : name_{plan.name}, to_{plan.to}, stamp_{plan, to.app.settings()}, target_{to},
      crosses_brokers_{&from != &to},
      thread_{[this](const std::stop_token& closing) { run_tasks(closing); }} {}

bool outlet::wants_output(const message& input) const {
  return !to_.empty() || awaits_reply(input);
}

void outlet::forward(deferred input, const std::string& to) {
  const auto& received = input.message();
  send(input, to, received.payload(), carried_over(received, target_));
}

void outlet::put_out(deferred input, const std::optional<std::string>& output) {
  if (to_.empty() || !output)
    return input.reply(output.value_or(""));
  auto options = carried_over(input.message(), target_);
  options.id = derived_id(name_, options.id, target_.app.settings());
  // These spoke of the old payload, and only a request's time runs on.
  for (const auto* name : {"content-type", "content-encoding"})
    erase_header(options.headers, name);
  if (!awaits_reply(input.message()))
    options.expires.reset();
  send(input, to_, *output, std::move(options));
}

void outlet::send(deferred& input, const std::string& to, std::string_view payload,
                  send_options options) {
  try {
    stamp_.apply(payload, options);
    // It would expire before it was due.
    if (options.expires && *options.expires <= options.delay)
      return input.done();
    if (crosses_brokers_ && awaits_reply(input.message()))
      return relay_request(input, to, payload, std::move(options));
    while (true) {
      auto sent = target_.app.send_async(to, payload, options);
      if (sent.wait_for(duration::zero()) != std::future_status::ready)
        return later(std::packaged_task<void()>{
            [input = std::move(input), sent = std::move(sent)]() mutable {
              try {
                sent.get();
                input.done();
              } catch (...) {
                fail(input);
              }
            }});
      try {
        sent.get();
        return input.done();
      } catch (const overloaded&) {
        // Giving the input back would have its work done again, only to wait here again.
        if (input.stop_token().stop_requested())
          throw;
      }
    }
  } catch (...) {
    if (input)
      fail(input);
  }
}

/// The caller's reply channel is on the other broker, so the input is held until it is answered.
void outlet::relay_request(deferred& input, const std::string& to, std::string_view payload,
                           send_options options) {
  const auto held = std::make_shared<deferred>(std::move(input));
  try {
    target_.app.request_then(to, payload,
                             {std::move(options.key), std::move(options.headers),
                              std::move(options.id), options.priority, options.expires},
                             [held](const message* reply, const std::exception_ptr& failure) {
                               try {
                                 if (failure)
                                   std::rethrow_exception(failure);
                                 held->reply(reply->payload());
                               } catch (const request_timed_out&) {
                                 held->done();
                               } catch (const request_failed& cause) {
                                 held->fail(reject{cause.what()});
                               } catch (...) {
                                 fail(*held);
                               }
                             });
  } catch (...) {
    fail(*held);
  }
}

void outlet::later(std::packaged_task<void()> task) {
  const std::lock_guard lock{mutex_};
  tasks_.push_back(std::move(task));
  has_task_.notify_one();
}

void outlet::run_tasks(const std::stop_token& closing) {
  std::unique_lock lock{mutex_};
  while (has_task_.wait(lock, closing, [this] { return !tasks_.empty(); })) {
    auto taken = std::exchange(tasks_, {});
    lock.unlock();
    for (; !taken.empty(); taken.pop_front())
      taken.front()();
    lock.lock();
  }
}

} // namespace mailroom::cli
