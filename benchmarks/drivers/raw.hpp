#pragma once

// The steps of a raw limit. A Store is one connection, made from a URL, and has:
//
//   insert(first, end)   stores those numbers' payloads with one commit
//   exchange(seen)       finishes the batch that it holds and takes the next; false if none is left
//   unfinished()         counts what the store holds unacknowledged

#include "harness.hpp"

#include <memory>

namespace bench {

inline constexpr std::size_t raw_batch_size = 500;

template <auto Free>
struct calling {
  void operator()(auto* handle) const { Free(handle); }
};

/// Owns a C library's handle.
template <class T, auto Free>
using owner = std::unique_ptr<T, calling<Free>>;

template <class Store>
step_table raw_steps() {
  const auto send = [](std::size_t at_a_time) {
    return [at_a_time](const request& asked) {
      Store store{asked.url};
      auto measured =
          timed([&] { in_parts(asked.count, at_a_time, std::bind_front(&Store::insert, &store)); });
      expect_count("messages stored", store.unfinished(), asked.count);
      return measured;
    };
  };
  const auto drain = [](const request& asked) {
    Store store{asked.url};
    tally seen{asked.count};
    auto measured = timed([&] {
      while (store.exchange(seen)) {
      }
    });
    seen.expect_all();
    expect_count("unfinished messages", store.unfinished(), 0);
    return measured;
  };
  return {
      {"send-bulk", send(bulk_size)},
      {"fill", send(bulk_size)},
      // At best, every sender's message shares one commit.
      {"send-32", send(32)},
      {"send-1", send(1)},
      {"drain", drain},
  };
}

} // namespace bench
