#pragma once

// Turns each shape of handler that users write into the one that workers call.

#include <mailroom/batch.hpp>
#include <mailroom/delivery.hpp>
#include <mailroom/detail/payload.hpp>

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

namespace mailroom::detail {

using handler = std::function<void(handling&)>;

template <class Function>
struct signature {
  using input = void;
};

template <class Result, class Input>
struct signature<std::function<Result(Input)>> {
  using input = std::remove_cvref_t<Input>;
  static constexpr bool takes_delivery = false;
};

template <class Result, class Input, class Delivery>
  requires std::is_convertible_v<delivery&, Delivery>
struct signature<std::function<Result(Input, Delivery)>> {
  using input = std::remove_cvref_t<Input>;
  static constexpr bool takes_delivery = true;
};

template <class Handler>
constexpr auto signature_of() {
  if constexpr (requires(Handler given) { std::function{std::move(given)}; })
    return signature<decltype(std::function{std::declval<Handler>()})>{};
  else
    return signature<void>{};
}

template <class T>
inline constexpr bool is_batch = false;
template <class T>
inline constexpr bool is_batch<batch<T>> = true;

template <class Handler>
handler single_handler(Handler given, std::size_t max_depth) {
  using shape = decltype(signature_of<Handler>());
  using input = typename shape::input;
  static_assert(!std::is_void_v<input> && !is_batch<input>,
                "a handler takes one value of a named type (not auto), then optionally a "
                "mailroom::delivery&; for a mailroom::batch<T>&, call listen_batch");
  // Shared, because std::function cannot hold a handler that only moves.
  return [user = std::make_shared<Handler>(std::move(given)), max_depth](handling& call) {
    delivery current{call};
    // It lives until the reply is made, since a handler may return a view of it.
    auto&& value = value_of<input>(call.message(), max_depth);
    const auto run = [&]() -> decltype(auto) {
      if constexpr (shape::takes_delivery)
        return (*user)(std::forward<decltype(value)>(value), current);
      else
        return (*user)(std::forward<decltype(value)>(value));
    };
    if constexpr (std::is_void_v<decltype(run())>)
      run();
    else
      current.reply(run());
  };
}

template <class Handler>
handler batch_handler(Handler given, std::size_t max_depth) {
  using input = typename decltype(signature_of<Handler>())::input;
  static_assert(is_batch<input>, "a batch handler takes a mailroom::batch<T>&");
  return [user = std::make_shared<Handler>(std::move(given)), max_depth](handling& call) {
    input values{call, max_depth};
    if (!values.empty())
      (*user)(values);
  };
}

} // namespace mailroom::detail
