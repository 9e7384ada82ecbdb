#pragma once

#include <mailroom/delivery.hpp>
#include <mailroom/detail/payload.hpp>

#include <cstddef>
#include <stop_token>
#include <utility>
#include <vector>

namespace mailroom {

/// The messages that a batch handler gets, less any that did not decode. Those that the handler
/// does not fail are acknowledged when it returns. If it throws, each is run again alone.
template <class T>
class batch {
public:
  batch(handling& call, std::size_t max_depth) : call_{call} {
    values_.reserve(call.size());
    places_.reserve(call.size());
    for (std::size_t place = 0; place < call.size(); ++place) {
      try {
        values_.push_back(detail::value_of<T>(call.message(place), max_depth));
        places_.push_back(place);
      } catch (const reject&) {
        call.fail(place, std::current_exception());
      }
    }
  }
  batch(const batch&) = delete;
  batch& operator=(const batch&) = delete;

  std::size_t size() const { return values_.size(); }
  bool empty() const { return values_.empty(); }
  decltype(auto) operator[](std::size_t index) { return values_[index]; }
  decltype(auto) operator[](std::size_t index) const { return values_[index]; }
  auto begin() { return values_.begin(); }
  auto end() { return values_.end(); }
  auto begin() const { return values_.begin(); }
  auto end() const { return values_.end(); }

  const mailroom::message& message(std::size_t index) const {
    return call_.message(places_.at(index));
  }
  int attempt(std::size_t index) const { return call_.attempt(places_.at(index)); }
  std::stop_token stop_token() const { return call_.stop_token(); }

  /// As if a handler of this one message had thrown `error`, which may also be a text or an
  /// exception_ptr.
  template <class Error>
  void fail(std::size_t index, Error&& error) {
    call_.fail(places_.at(index), detail::as_exception(std::forward<Error>(error)));
  }

  /// As if a handler of this one message had returned `value`.
  template <class Reply>
  void reply(std::size_t index, const Reply& value) {
    call_.reply(places_.at(index), value);
  }

private:
  handling& call_;
  std::vector<T> values_;
  std::vector<std::size_t> places_;
};

} // namespace mailroom
