#include "transport/exchanger.hpp"

#include <algorithm>

namespace mailroom::redis {
namespace {

using namespace std::chrono_literals;
using namespace transports;

constexpr std::size_t settlements_a_script = 8192;
constexpr std::size_t leases_a_script = 256;
constexpr std::size_t most_bytes = 16 << 20;

// The items of the reply of `exchange` in main.lua.
enum : std::size_t { lost_at, entries_at, histories_at, more_at, next_due_at, safe_count_at };

/// How many of the reports one script should take.
std::size_t reports_that_fit(std::span<const lease_report> reports) {
  std::size_t count = 0;
  for (std::size_t settlements = 0;
       count < std::min(reports.size(), leases_a_script) && settlements < settlements_a_script;)
    settlements += reports[count++].settled.size();
  return count;
}

} // namespace

struct exchanger::turn {
  const exchange_request* asked;
  std::vector<lease_report> reports;
  std::size_t requests = 0;
  std::int64_t lease = 0;
  bool reads_directly = false;
  std::size_t read_at_most = 0;
  bool is_over = false;
  exchange_reply reply{};
  exchange_request surplus{}; // What a direct read brought beyond the credit.
  bool leased_nothing = false;

  const group_spec& group() const { return asked->subscription->group; }
};

std::vector<exchange_reply> exchanger::exchange(std::span<const exchange_request* const> batch) {
  std::vector<turn> turns;
  turns.reserve(batch.size());
  for (const auto* asked : batch)
    turns.push_back({asked, book_.reports(*asked)});
  run(turns);

  std::vector<turn> corrections;
  std::vector<exchange_reply> replies;
  for (auto& done : turns) {
    done.surplus.subscription = done.asked->subscription;
    if (done.leased_nothing)
      corrections.push_back({&done.surplus, {{.lease = done.lease}}});
    else if (!done.surplus.settle.empty())
      corrections.push_back({&done.surplus, book_.reports(done.surplus)});
    done.reply.lost = book_.void_among(*done.asked);
    replies.push_back(std::move(done.reply));
  }
  run(corrections);
  return replies;
}

void exchanger::run(std::span<turn> turns) {
  while (!std::ranges::all_of(turns, &turn::is_over)) {
    std::vector<request> requests;
    for (auto& next : turns)
      if (!next.is_over)
        plan(next, requests);
    const auto all = server_.run(requests);
    std::span answers{all};
    for (auto& next : turns) {
      if (!next.is_over) {
        accept(next, answers.first(next.requests));
        answers = answers.subspan(next.requests);
      }
    }
  }
}

void exchanger::plan(turn& next, std::vector<request>& requests) {
  const auto before = requests.size();
  std::span<const lease_report> left{next.reports};
  for (auto count = reports_that_fit(left); count < left.size(); count = reports_that_fit(left)) {
    requests.push_back(std::move(report(next, left.first(count)).add("none")));
    left = left.subspan(count);
  }
  requests.push_back(report(next, left));
  add_fetch(next, requests.back());
  next.requests = requests.size() - before;
}

request exchanger::report(const turn& next, std::span<const lease_report> reports) {
  auto made = names_.calling(next.group().destination, "exchange");
  layout::add_group(made, next.group());
  made.add_number(std::ssize(reports));
  for (const auto& each : reports)
    book_.spell_out(each, made);
  return made;
}

void exchanger::add_fetch(turn& next, request& to) {
  const auto messages = std::min<std::size_t>(next.asked->fetch.messages, 1 << 20);
  const auto bytes = std::clamp<std::size_t>(next.asked->fetch.bytes, 1, most_bytes);
  if (messages == 0) {
    to.add("none");
    return;
  }
  const bool ordered = next.asked->subscription->ordered;
  next.reads_directly = !ordered && steady_now() >= full_until_;
  next.lease = book_.new_lease();
  to.add(ordered ? "ordered" : next.reads_directly ? "direct" : "unordered").add_number(next.lease);
  to.add_number(static_cast<std::int64_t>(messages)).add_number(static_cast<std::int64_t>(bytes));
  if (!next.reads_directly)
    return;

  const auto& destination = next.group().destination;
  const auto& hint = hints_[destination];
  const auto roomy_size = hint.mean_size + hint.mean_size / 8;
  next.read_at_most = std::min({messages, hint.safe_count, (bytes + roomy_size - 1) / roomy_size});
  const auto count = to.keep(std::to_string(next.read_at_most));
  to.add(count).command({"XREADGROUP", "GROUP", layout::reader, "mailroom", "COUNT", count, "NOACK",
                         "STREAMS", destination, ">"});
  names_.call(to, "claim").add(next.group().name).add_number(next.lease);
  to.is_transaction = true;
}

void exchanger::accept(turn& done, std::span<const replies> answers) {
  const auto& last = answers.back().each;
  // A server that is full queues nothing in a transaction, but a script alone can still drain it.
  if (done.reads_directly && last.front().code() == "OOM") {
    full_until_ = steady_now() + 1s;
    return;
  }
  done.is_over = true;
  for (const auto& part : answers) {
    const auto error = std::ranges::find_if(part.each, &reply::failed);
    if (error != part.each.end()) {
      for (const auto& each : done.reports)
        book_.close(each.lease);
      return on_trouble_(done.group().destination, *error);
    }
    for (const auto& lease : part.each.front()[lost_at].items)
      book_.close(to_number(lease.text));
  }
  for (const auto& each : done.reports)
    book_.confirm(each);

  const auto& result = last.front();
  done.reply.more = result[more_at].number != 0;
  if (!result[next_due_at].is_nil())
    done.reply.next_due = duration{result[next_due_at].number};
  if (!result[entries_at].items.empty())
    accept_tracked(done, result[entries_at], result[histories_at]);
  if (done.reads_directly) {
    hints_[done.group().destination].safe_count = result[safe_count_at].number;
    if (!last[1].items.empty())
      accept_direct(done, last[1][0][1], last[2]);
    done.reply.drained = done.reply.drained && result[more_at].number == 0;
  }
}

void exchanger::accept_tracked(turn& done, const reply& entries, const reply& histories) {
  auto& messages = done.reply.messages;
  message_builder builder{done.group().destination};
  std::vector<entry_id> items;
  for (const auto& entry : entries.items) {
    messages.push_back({read_entry(entry, builder), {done.lease, std::ssize(items)}, {}});
    items.push_back(entry_id::parse(entry[0].text));
  }
  for (std::size_t at = 0; at < histories.items.size(); at += 4) {
    const auto number = [&](std::size_t offset) {
      return static_cast<int>(histories[at + offset].number);
    };
    messages.at(number(0) - 1).history = {number(1), number(2), number(3)};
  }
  book_.open(done.lease, std::move(items));
}

void exchanger::accept_direct(turn& done, const reply& entries, const reply& specials) {
  auto& messages = done.reply.messages;
  message_builder builder{done.group().destination};
  std::vector<entry_id> items;
  items.reserve(entries.items.size());
  messages.reserve(entries.items.size());
  auto left = done.asked->fetch;
  auto special = specials.items.begin();
  std::size_t bytes = 0;
  for (const auto& entry : entries.items) {
    const auto id = entry_id::parse(entry[0].text);
    while (special != specials.items.end() && entry_id::parse(special->text) < id)
      ++special;
    if (special != specials.items.end() && entry_id::parse(special->text) == id)
      continue;
    const receipt given{done.lease, std::ssize(items)};
    items.push_back(id);
    if (left.messages == 0) {
      done.surplus.settle.push_back({given, outcome::release});
      continue;
    }
    messages.push_back({read_entry(entry, builder), given, {}});
    bytes += messages.back().body.packed().size();
    spend(left, messages.back().body.packed().size());
  }
  done.reply.more = done.leased_nothing = items.empty();
  done.reply.drained =
      !items.empty() && entries.items.size() < done.read_at_most && done.surplus.settle.empty();
  if (!items.empty())
    hints_[done.group().destination].mean_size = bytes / messages.size();
  book_.open(done.lease, std::move(items));
}

} // namespace mailroom::redis
