#include <mailroom/delivery.hpp>

#include "messaging/dispatcher.hpp"
#include "messaging/replies.hpp"
#include "messaging/verdict.hpp"
#include "transactions/durable_call.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <array>

namespace mailroom {

std::optional<std::size_t> detail::awaits_reply(const dispatcher& owner, const job& running) {
  if (!is_request(running.body(), owner.terms()))
    return std::nullopt;
  return owner.terms().json_depth;
}

void detail::set_reply(dispatcher& owner, job& running, std::string_view payload) {
  const auto most = owner.terms().largest_payload;
  owner.set_reply(running, payload.size() <= most
                               ? reply_to(running.body(), payload)
                               : failure_of(running.body(), owner.terms(),
                                            fmt::format("its reply has {} bytes, over "
                                                        "mailroom.limits.payload ({})",
                                                        payload.size(), most)));
}

const std::string& handling::group() const {
  return owner_.terms().group().name;
}

detail::job& handling::at(std::size_t index) const {
  if (index >= jobs_.size())
    throw std::out_of_range{"this call of the handler has no message at that index"};
  return *jobs_[index];
}

const message& handling::message(std::size_t index) const {
  return at(index).plain_body();
}

int handling::attempt(std::size_t index) const {
  return at(index).leased.history.attempt;
}

std::stop_token handling::stop_token() const {
  return owner_.stop_token(jobs_);
}

void handling::fail(std::size_t index, const std::exception_ptr& error) {
  owner_.fail(at(index), classify(detail::as_exception(error), owner_.terms(), attempt(index)));
}

deferred handling::defer(std::size_t index) {
  return {owner_.shared_from_this(), at(index)};
}

deferred delivery::defer() {
  call_.durable_.refuse_with_defer();
  return call_.defer(0);
}

transaction& delivery::transaction() {
  return call_.durable_.transaction();
}

std::string delivery::run_step(std::string_view name, const std::function<std::string()>& run) {
  return call_.durable_.step(call_.at(0), name, run);
}

std::size_t delivery::json_depth() const {
  return call_.durable_.json_depth();
}

deferred::deferred(std::shared_ptr<detail::dispatcher> owner, detail::job& job)
    : owner_{std::move(owner)}, job_{&job} {
  owner_->defer(job);
}

deferred::deferred(deferred&& other) noexcept
    : owner_{std::move(other.owner_)}, job_{std::exchange(other.job_, nullptr)} {}

deferred& deferred::operator=(deferred&& other) noexcept {
  if (this != &other) {
    drop();
    owner_ = std::move(other.owner_);
    job_ = std::exchange(other.job_, nullptr);
  }
  return *this;
}

deferred::~deferred() {
  drop();
}

detail::job& deferred::held() const {
  if (job_ == nullptr)
    throw usage_error{"this deferred token holds no message: it was settled or moved from"};
  return *job_;
}

const message& deferred::message() const {
  return held().plain_body();
}

std::stop_token deferred::stop_token() const {
  const std::array one{&held()};
  return owner_->stop_token(one);
}

void deferred::settle(const std::exception_ptr& error) {
  auto& settled = held();
  std::optional<detail::setback> cause;
  if (error)
    cause = classify(error, owner_->terms(), settled.leased.history.attempt);
  job_ = nullptr;
  std::exchange(owner_, nullptr)->end_deferral(settled, std::move(cause));
}

void deferred::drop() noexcept {
  if (auto* dropped = std::exchange(job_, nullptr))
    std::exchange(owner_, nullptr)
        ->end_deferral(*dropped, detail::setback{detail::setback::kind::retried,
                                                 "its deferred token was dropped unsettled"});
}

} // namespace mailroom
