#include "kv/kv.hpp"

#include "client/client.hpp"
#include "client/subscriber.hpp"

#include <mailroom/detail/damage.hpp>
#include <mailroom/error.hpp>

#include <boost/endian/conversion.hpp>
#include <fmt/format.h>

#include <algorithm>

namespace mailroom::redis {
namespace {

using namespace transports;

#include "lua_sources.hpp"

// Lua can hand only so many keys to one command.
constexpr std::size_t counts_a_call = 512;

/// A space is one slot of a cluster, so an operation can touch several of its keys.
std::string stored_key(std::string_view space, std::string_view key = {}) {
  constexpr std::string_view start = "mailroom:1:kv:{";
  std::string whole;
  whole.reserve(start.size() + space.size() + 2 + key.size());
  whole.append(start).append(space).append("}:").append(key);
  return whole;
}

// Channels know nothing of database numbers, so their names must.
std::string channel_prefix(const server& whole) {
  return "mailroom:1:push:" + whole.database() + ":";
}

void append_pair(std::string& to, std::int64_t first, std::int64_t second) {
  for (auto number : {first, second}) {
    boost::endian::native_to_little_inplace(number);
    to.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
}

request counting(std::span<kv_operation* const> operations) {
  static const script count{std::string{count_lua}};
  std::string plan;
  std::int64_t keys = 0;
  for (const auto* next : operations) {
    keys += std::ssize(next->counters);
    append_pair(plan, next->amount, std::ssize(next->counters));
    for (const auto& counter : next->counters)
      append_pair(plan, counter.limit, counter.window.count());
  }
  request made{stored_key(operations.front()->space)};
  made.call(count).add_number(keys);
  for (const auto* next : operations)
    for (const auto& counter : next->counters)
      made.add(made.keep(stored_key(next->space, counter.key)));
  made.add(made.keep(std::move(plan)));
  return made;
}

void read_counts(std::span<kv_operation* const> operations, const reply& answer) {
  std::size_t at = 0;
  for (auto* next : operations) {
    next->applied = true;
    for (auto& counter : next->counters) {
      counter.used = answer[at++].number;
      counter.wait = duration{answer[at++].number};
      next->applied = next->applied && counter.wait == duration::zero();
    }
  }
}

void read_entry(kv_operation& operation, const reply& value, const reply& life) {
  if (value.is_nil())
    return;
  operation.found = value.failed() ? detail::damaged_value : value.text;
  if (life.number != -1 && !value.failed())
    operation.left = duration{std::max<std::int64_t>(life.number, 0)};
}

class redis_kv_link final : public kv_link {
public:
  // A server that evicts or forgets is a fair choice for a cache, so it is not refused yet.
  redis_kv_link(server& whole, bool accepts_loss, instant deadline)
      : server_{whole}, is_safe_enough_{accepts_loss},
        client_{std::make_unique<client>(whole, true, deadline)},
        channel_prefix_{channel_prefix(whole)} {}

  void set_deadline(instant deadline) override { client_->set_deadline(deadline); }

  void run(std::span<kv_operation> batch) override {
    if (!is_safe_enough_ && std::ranges::any_of(batch, &kv_operation::durable))
      insist_on_safety();
    std::vector<std::vector<kv_operation*>> groups; // One for each request.
    std::map<std::string_view, std::size_t> counts;
    for (auto& next : batch) {
      if (next.action == kv_action::count) {
        auto& group = counts.try_emplace(next.space, groups.size()).first->second;
        if (group == groups.size() || groups[group].size() == counts_a_call) {
          group = groups.size();
          groups.emplace_back();
        }
        groups[group].push_back(&next);
      } else if (next.action != kv_action::none) {
        groups.push_back({&next});
      }
    }
    std::vector<request> requests;
    requests.reserve(groups.size());
    for (const auto& group : groups)
      requests.push_back(group[0]->action == kv_action::count ? counting(group)
                                                              : asking(*group[0]));

    const auto answers = client_->run(requests);
    for (std::size_t index = 0; index < groups.size(); ++index) {
      const auto& each = answers[index].each;
      // A key of another type reads as a damaged value.
      const auto is_refusal = [reads =
                                   groups[index][0]->action == kv_action::read](const reply& it) {
        return it.failed() && !(reads && is_damage(it));
      };
      if (const auto refusal = std::ranges::find_if(each, is_refusal); refusal != each.end())
        checked(*refusal, client_->holder_of(requests[index].key()));
      if (const auto& group = groups[index]; group[0]->action == kv_action::count)
        read_counts(group, each[0]);
      else
        accept(*group[0], each);
    }
  }

  // Redis drops what has expired by itself.
  bool tidy() override {
    client_->run(request{stored_key("#")}.command({"PING"}));
    return false;
  }

private:
  /// From now on, durable writes are as safe as sends. They expire, so no eviction is harmless.
  void insist_on_safety() {
    const auto key = stored_key("#");
    const auto memory = client_->run(request{key}.command({"INFO", "memory"}));
    if (const auto policy = info_field(memory.each[0].text, "maxmemory_policy");
        !policy.empty() && policy != "noeviction")
      throw needs_repair{fmt::format("{} evicts keys when it is full (maxmemory-policy {}), which "
                                     "would free locks and undo revocations; set its "
                                     "maxmemory-policy to noeviction, or set {}=true",
                                     client_->holder_of(key), policy, accept_loss_setting)};
    client_ = std::make_unique<client>(server_, false, client_->deadline());
    is_safe_enough_ = true;
  }

  request asking(const kv_operation& operation) const {
    static const script write{std::string{write_lua}};
    request made{stored_key(operation.space)};
    const auto key = made.keep(stored_key(operation.space, operation.key));
    const auto view = [](const std::optional<std::string>& text) {
      return text ? std::string_view{*text} : std::string_view{};
    };
    made.is_durable = operation.durable;
    if (operation.action == kv_action::read) {
      if (operation.lifetime > duration::zero())
        made.command({"GETEX", key, "PX"}).add_number(operation.lifetime.count());
      else
        made.command({"GET", key});
      made.command({"PTTL", key});
    } else if (operation.action == kv_action::write) {
      made.call(write).add({operation.numbered ? "2" : "1", key});
      if (operation.numbered)
        made.add(made.keep(stored_key(operation.space, numbering_key)));
      made.add({!operation.conditional ? "any" : (operation.expected ? "equal" : "missing"),
                view(operation.expected), operation.value ? "1" : "0", view(operation.value)})
          .add_number(operation.lifetime.count());
      if (operation.push)
        made.add({made.keep(channel_prefix_ + operation.space), *operation.push});
    } else if (operation.action == kv_action::clear) {
      // SCAN names no key, so this finds out first whether the slot has moved.
      made.command({"EXISTS", key})
          .command({"SCAN", operation.value ? view(operation.value) : "0", "MATCH",
                    made.keep(made.key() + "*"), "COUNT", "2000"});
    } else {
      made.command({"PUBLISH", made.keep(channel_prefix_ + operation.space), view(operation.push)});
    }
    return made;
  }

  void accept(kv_operation& operation, const std::vector<reply>& answers) {
    operation.applied = true;
    if (operation.action == kv_action::read) {
      read_entry(operation, answers[0], answers[1]);
    } else if (operation.action == kv_action::write) {
      const auto& answer = answers[0];
      operation.now = timestamp{duration{answer[0].number}};
      operation.applied = answer[1].number == 1;
      if (operation.applied)
        operation.number = answer[2].number;
      else
        read_entry(operation, answer[2], answer[3]);
    } else if (operation.action == kv_action::clear) {
      erase_page(operation, answers[1]);
    }
  }

  void erase_page(kv_operation& clearing, const reply& page) {
    clearing.found = page[0].text;
    clearing.applied = page[0].text == "0";
    request erasing{stored_key(clearing.space)};
    if (!page[1].items.empty())
      erasing.command({"UNLINK"});
    for (const auto& key : page[1].items)
      erasing.add(key.text);
    if (clearing.applied && clearing.push)
      erasing.command({"PUBLISH", erasing.keep(channel_prefix_ + clearing.space), *clearing.push});
    if (erasing.size() > 0)
      client_->run(erasing);
  }

  server& server_;
  bool is_safe_enough_;
  std::unique_ptr<client> client_;
  std::string channel_prefix_;
};

class redis_push_listener final : public push_listener {
public:
  redis_push_listener(server& whole, push_handlers handlers)
      : prefix_{channel_prefix(whole)}, handlers_{std::move(handlers)},
        subscriber_{whole,
                    [this](std::string_view channel, std::optional<std::string_view> payload) {
                      channel.remove_prefix(prefix_.size());
                      payload ? handlers_.heard(channel, *payload) : handlers_.began(channel);
                    },
                    handlers_.lost} {}

  void add(const std::string& space) override { subscriber_.add(prefix_ + space); }
  void remove(const std::string& space) override { subscriber_.remove(prefix_ + space); }

private:
  std::string prefix_;
  push_handlers handlers_;
  subscriber subscriber_;
};

} // namespace

std::unique_ptr<kv_link> redis_kv::open_kv(instant deadline) {
  return std::make_unique<redis_kv_link>(server_, accepts_loss_, deadline);
}

std::unique_ptr<push_listener> redis_kv::listen_to_pushes(push_handlers handlers) {
  return std::make_unique<redis_push_listener>(server_, std::move(handlers));
}

} // namespace mailroom::redis
