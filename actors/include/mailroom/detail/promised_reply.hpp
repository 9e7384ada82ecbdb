#pragma once

#include <mailroom/detail/payload.hpp>
#include <mailroom/error.hpp>

#include <future>
#include <memory>
#include <type_traits>

namespace mailroom::detail {

/// A reply_callback that decodes the reply into a future.
template <class Reply>
class promised_reply {
  static_assert(!std::is_same_v<Reply, std::string_view> &&
                    !std::is_same_v<Reply, std::span<const std::byte>>,
                "a reply must own its bytes: ask for a std::string or a mailroom::message");

public:
  explicit promised_reply(std::size_t max_depth) : max_depth_{max_depth} {}

  std::future<Reply> future() const { return promise_->get_future(); }

  void operator()(const message* reply, const std::exception_ptr& failure) const {
    if (failure)
      return promise_->set_exception(failure);
    try {
      if constexpr (std::is_void_v<Reply>)
        promise_->set_value();
      else
        promise_->set_value(value_of<Reply>(*reply, max_depth_));
    } catch (const std::exception& cause) {
      // Not as a reject, which would bury the message whose handler made the request.
      promise_->set_exception(std::make_exception_ptr(
          error{std::string{"the reply is not of the type asked for: "} + cause.what()}));
    }
  }

private:
  std::shared_ptr<std::promise<Reply>> promise_ = std::make_shared<std::promise<Reply>>();
  std::size_t max_depth_;
};

} // namespace mailroom::detail
