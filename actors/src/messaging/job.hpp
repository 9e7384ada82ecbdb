#pragma once

#include <mailroom/transport.hpp>

#include <atomic>
#include <list>
#include <memory>
#include <stop_token>

namespace mailroom::detail {

struct setback {
  enum class kind {
    retried,   // Costs an attempt.
    hopeless,  // Of a type that the listener does not retry.
    rejected,  // By the handler's own word.
    postponed, // Comes back after `wait`, at no cost.
  };

  kind is;
  std::string text;
  duration wait{};
};

struct lane;

/// One leased message, from its fetch until the broker confirms what became of it.
struct job {
  enum class phase : char { unstarted, awaiting_trial, running, ran, expired, released };
  enum class interruption : char { none, timeout, lease, shutdown };

  job(transports::leased_message&& item, instant now, instant lease_end)
      : leased{std::move(item)}, lease_until{lease_end}, since{now} {}

  /// As it is stored, so perhaps compressed.
  const message& body() const { return leased.body; }
  /// As its handler sees it.
  const message& plain_body() const { return decompressed ? *decompressed : leased.body; }
  std::size_t bytes_held() const { return leased.body.packed().size() + decompressed_size; }
  bool is_suspect() const { return leased.history.lapses >= transports::suspect_lapses; }

  const transports::leased_message leased;
  std::atomic<instant> lease_until; // How long the lease is certain to hold.

  std::size_t decompressed_size = 0;           // Set on arrival. Zero unless it is compressed.
  std::unique_ptr<const message> decompressed; // From its start until its last holder lets go.

  // Under the dispatcher's lock, and fixed once the stage is past `running`.
  instant since; // Its arrival, and then its start.
  phase stage = phase::unstarted;
  interruption interrupted = interruption::none;
  bool runs_alone = is_suspect();
  bool trial_recorded = false;
  bool gave_up = false;       // It ended after the stop token that it took had fired.
  bool declared_done = false; // By its token, which is believed even after a stop.
  bool ended_in_shutdown = false;
  int holders = 0; // Its worker, and a deferred token.
  std::unique_ptr<setback> failure;
  std::unique_ptr<const message> reply;
  std::stop_source stop{std::nostopstate};
  job* next = nullptr;
  detail::lane* lane = nullptr;

  // The ledger's own.
  std::list<job>::iterator place;
  transports::settlement settlement;
  std::int64_t reply_ticket = 0;
  bool renewing = false;
  bool lost = false;
  bool abandoned = false;
};

} // namespace mailroom::detail
