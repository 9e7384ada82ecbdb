#include "client/client.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::redis {
namespace {

using namespace std::chrono_literals;

bool turns_away(const reply& answer) {
  const auto code = answer.code();
  return code == "MOVED" || code == "ASK" || code == "TRYAGAIN" || code == "NOSCRIPT";
}

/// From the replies to MULTI, to each command as it was queued and to EXEC, one for each command.
std::vector<reply> results_of_transaction(const std::vector<reply>& answers) {
  auto refusal = std::ranges::find_if(answers, &reply::failed);
  if (refusal == answers.end())
    return {answers.back().items.begin(), answers.back().items.end()};
  auto cause = *refusal;
  constexpr std::string_view wrapper = "EXECABORT Transaction discarded because of: ";
  if (cause.text.starts_with(wrapper))
    cause.text.remove_prefix(wrapper.size());
  std::vector<reply> results(answers.size() - 2, cause);
  return results;
}

} // namespace

struct client::errand {
  const request* what;
  replies* answers; // The commands that have no answer yet are still to run.
  std::optional<address> asked_to_try{};
  bool spells_out_script = false;

  std::size_t left() const { return what->size() - answers->each.size(); }
};

struct client::pipeline {
  node* target = nullptr;
  std::vector<errand*> errands;
  safeguards awaited;
};

client::client(server& whole, bool accepts_loss, instant deadline)
    : client{whole, accepts_loss, deadline, whole.enter({}, deadline)} {}

client::client(server& whole, bool accepts_loss, instant deadline, node entrance)
    : server_{whole}, durability_{whole, accepts_loss}, deadline_{deadline},
      is_cluster_{entrance.facts.is_cluster}, slots_{entrance.at} {
  if (is_cluster_)
    for (const auto& member : slots_.learn(entrance.link->call({"CLUSTER", "SLOTS"}, deadline)))
      server_.note_member(member);
  if (entrance.facts.is_primary) {
    durability_.vet(entrance);
    const auto at = entrance.at;
    nodes_.emplace(at, std::move(entrance));
  }
}

std::string client::holder_of(std::string_view key) const {
  return "Redis at " + slots_.owner_of(key).text();
}

node& client::node_at(const address& at) {
  if (const auto found = nodes_.find(at); found != nodes_.end())
    return found->second;
  auto opened = server_.open_member(at, deadline_);
  durability_.vet(opened);
  return nodes_.emplace(at, std::move(opened)).first->second;
}

replies client::run(const request& only) {
  auto answers = std::move(run({&only, 1}).front());
  for (const auto& answer : answers.each)
    if (answer.failed())
      checked(answer, holder_of(only.key()));
  return answers;
}

/// A later release whose keys this one must leave alone says so in a key, and waits for us to look.
void client::check_version() {
  const auto now = steady_now();
  if (now < check_version_at_)
    return;
  check_version_at_ = now + 1s;
  const std::string key = "mailroom:version";
  const auto answer = run(request{key}.command({"GET", key}));
  if (const auto& found = answer.each[0]; !found.is_nil() && found.text != "1") {
    check_version_at_ = {};
    throw needs_repair{
        fmt::format("{} has format version {:.20} in the key {}, and this release of "
                    "mailroom reads up to version 1; upgrade this program",
                    holder_of(key), found.text, key)};
  }
}

std::vector<replies> client::run(std::span<const request> requests) {
  check_version();
  std::vector<replies> all(requests.size());
  std::vector<errand> errands;
  errands.reserve(requests.size());
  for (std::size_t index = 0; index < requests.size(); ++index)
    errands.push_back({&requests[index], &all[index]});

  for (int round = 0; !errands.empty(); ++round) {
    // A redirection and a missing script take a round each. More means that a slot is on the move.
    if (round > 2) {
      const auto pause = std::min<duration>(round * 1ms, 50ms);
      if (steady_now() + 2 * pause >= deadline_)
        throw unavailable{fmt::format("the cluster is still moving the slot of '{}'; wait for the "
                                      "migration to end",
                                      errands.front().what->key())};
      std::this_thread::sleep_for(pause);
    }
    std::map<address, pipeline> pipelines;
    for (auto& next : errands)
      pipelines[next.asked_to_try ? *next.asked_to_try : slots_.owner_of(next.what->key())]
          .errands.push_back(&next);
    for (auto& [at, batch] : pipelines) {
      batch.target = &node_at(at);
      if (std::ranges::any_of(batch.errands, [](auto* next) { return next->what->is_durable; }))
        batch.awaited = durability_.wanted(*batch.target, deadline_);
    }
    for (auto& [at, batch] : pipelines)
      send(batch);
    for (auto& [at, batch] : pipelines)
      receive(batch);
    std::erase_if(errands, [](const errand& next) { return next.left() == 0; });
  }
  return all;
}

void client::send(pipeline& batch) {
  for (const auto* next : batch.errands)
    send(*next, *batch.target->link);
  durability::queue_checks(*batch.target, batch.awaited, deadline_);
  batch.target->link->flush(deadline_);
}

void client::send(const errand& next, link& to) const {
  const auto& what = *next.what;
  const auto ask_if = [&](bool needed) {
    if (needed && next.asked_to_try)
      to.queue({"ASKING"}, deadline_);
  };
  ask_if(what.is_transaction);
  if (what.is_transaction)
    to.queue({"MULTI"}, deadline_);
  for (auto index = next.answers->each.size(); index < what.size(); ++index) {
    ask_if(!what.is_transaction);
    if (next.spells_out_script && what[index].front() == "EVALSHA") {
      std::vector<std::string_view> spelled{what[index].begin(), what[index].end()};
      spelled[0] = "EVAL";
      spelled[1] = what.called()->source;
      to.queue(spelled, deadline_);
    } else {
      to.queue(what[index], deadline_);
    }
  }
  if (what.is_transaction)
    to.queue({"EXEC"}, deadline_);
}

void client::receive(pipeline& batch) {
  auto& from = *batch.target->link;
  for (auto* sent : batch.errands) {
    const bool asking = sent->asked_to_try.has_value();
    replies answers;
    if (sent->what->is_transaction) {
      if (asking)
        from.receive(1, deadline_);
      answers = from.receive(sent->left() + 2, deadline_);
      answers.each = results_of_transaction(answers.each);
    } else {
      answers = from.receive(sent->left() * (asking ? 2 : 1), deadline_);
      for (std::size_t index = 0; asking && index < sent->left(); ++index)
        answers.each[index] = answers.each[2 * index + 1];
    }
    answers.each.resize(sent->left());
    accept(*sent, std::move(answers), *batch.target);
  }
  durability_.await(*batch.target, batch.awaited, deadline_);
}

void client::accept(errand& sent, replies answers, const node& from) {
  auto& each = answers.each;
  const auto turned = std::ranges::find_if(each, turns_away);
  for (auto answer = each.begin(); answer != turned; ++answer)
    if (answer->failed() && is_passing(*answer))
      checked(*answer, from.link->name());

  if (turned != each.end()) {
    if (turned->code() == "NOSCRIPT") {
      sent.spells_out_script = true;
    } else {
      sent.asked_to_try.reset();
      if (turned->code() == "ASK")
        sent.asked_to_try = slots_.follow(*turned, from.at);
      else if (turned->code() == "MOVED")
        slots_.follow(*turned, from.at);
    }
    each.erase(sent.what->is_transaction ? each.begin() : turned, each.end());
  }
  if (!each.empty()) {
    sent.answers->each.insert(sent.answers->each.end(), each.begin(), each.end());
    sent.answers->memory.push_back(std::move(answers.memory.front()));
  }
}

} // namespace mailroom::redis
