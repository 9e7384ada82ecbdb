#pragma once

#include <mailroom/supervisor.hpp>
#include <mailroom/transport.hpp>

#include <exception>
#include <functional>

namespace mailroom::detail {

/// Counts a link's failures, paces its retries, and keeps its actor's health up to date.
class link_health {
public:
  explicit link_health(child_ref place) : place_{std::move(place)} {}

  bool down() const { return failures_ > 0; }
  /// When to try again after a failure.
  instant retry_at() const { return retry_at_; }

protected:
  void failed(const std::exception_ptr& failure, instant began);
  void succeeded();

private:
  child_ref place_;
  int failures_ = 0;
  instant retry_at_{};
};

/// An actor's handle to a broker or database: opened on demand, and discarded on failure.
template <class Handle>
class link : public link_health {
public:
  using opener = std::function<std::unique_ptr<Handle>(instant deadline)>;

  link(child_ref place, opener open) : link_health{std::move(place)}, open_{std::move(open)} {}

  /// Returns what connecting or `work` threw, if anything.
  std::exception_ptr use(instant deadline, const std::function<void(Handle&)>& work) {
    const auto began = steady_now();
    try {
      if (!handle_)
        handle_ = open_(deadline);
      handle_->set_deadline(deadline);
      work(*handle_);
    } catch (const std::exception&) {
      handle_.reset();
      failed(std::current_exception(), began);
      return std::current_exception();
    }
    succeeded();
    return nullptr;
  }

  bool connected() const { return handle_ != nullptr; }

private:
  opener open_; // It keeps alive what the handle refers to.
  std::unique_ptr<Handle> handle_;
};

using consumer_opener =
    std::function<std::unique_ptr<transports::consumer>(instant, transports::waker)>;

/// True for a failure that may pass by itself.
bool is_passing(const std::exception_ptr& failure);
std::string text_of(const std::exception_ptr& failure);

} // namespace mailroom::detail
