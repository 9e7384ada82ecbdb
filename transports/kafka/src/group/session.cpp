#include "group/session.hpp"

#include "layout.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::kafka {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t records_a_pull = 512;
constexpr std::size_t bytes_a_pull = 512 << 10;
constexpr std::size_t all_sleepers_bytes = 16 << 20;
constexpr std::size_t fewest_sleepers_bytes = 1 << 20;
constexpr duration longest_last_commit = 1500ms;

} // namespace

session::session(const options& from, const transports::subscription& wanted, const offsets& starts,
                 desk& shared, std::function<void()> stirred)
    : options_{from}, wanted_{wanted}, starts_{starts}, desk_{shared}, stirred_{std::move(stirred)},
      topic_{topic_of(wanted.group.destination)},
      retry_topic_{retry_topic_of(topic_, wanted.group.name)} {
  const auto& group = wanted.group;
  if (holds_dead_letters(group.destination))
    removals_.emplace(topic_);
  records_.emplace(from, topic_, group.destination, stirred_);
  if (group.temporary) {
    watch_all();
    return;
  }

  auto all = from.for_consumer();
  all["group.id"] = group.name;
  group_.emplace(from, RD_KAFKA_CONSUMER, all);
  admin().await_connection();
  declare_group(admin(), group);
  retries_.emplace(from, retry_topic_, group.destination, stirred_);
  beat_ = duration{group_->number("heartbeat.interval.ms")} + 1ms;

  const auto topics =
      list_of({{{topic_, RD_KAFKA_PARTITION_UA}, {}}, {{retry_topic_, RD_KAFKA_PARTITION_UA}, {}}});
  rd_kafka_poll_set_consumer(group_->get());
  admin().check(rd_kafka_subscribe(group_->get(), topics.get()), "join a group");
  events_.reset(rd_kafka_queue_get_consumer(group_->get()));
  rd_kafka_queue_cb_event_enable(
      events_.get(), [](rd_kafka_t*, void* self) { static_cast<session*>(self)->stirred_(); },
      this);
}

session::~session() {
  if (!group_)
    return;
  desk_.enter(desk::phase::closed);
  desk_.keep_only({});
  rd_kafka_queue_cb_event_enable(events_.get(), nullptr, nullptr);
  if (owes_answer_)
    rd_kafka_assign(group_->get(), nullptr);
}

client& session::admin() {
  auto& chosen = group_ ? *group_ : records_->link();
  chosen.set_deadline(steady_now() + options_.timeout);
  return chosen;
}

partition_id session::id_of(slot which) const {
  return {which.is_retry ? retry_topic_ : topic_, which.partition};
}

window session::new_window(slot which, progress stored, std::int64_t log_end,
                           std::size_t among) const {
  window::terms terms{.ordered = wanted_.ordered, .moves_retries = group_ && !wanted_.ordered};
  if (which.is_retry)
    terms.sleepers_bytes = std::max(all_sleepers_bytes / among, fewest_sleepers_bytes);
  return {terms, std::move(stored), log_end};
}

instant session::step() {
  if (group_)
    serve_events();
  // First, since the listener waits for it, and the reading can go on meanwhile.
  commit_if_due();
  bool has_more = pull(false);
  has_more = (retries_ && pull(true)) || has_more;
  store_retries();
  auto next = desk_.pass_time();
  desk_.steer(false, *records_);
  if (retries_)
    desk_.steer(true, *retries_);

  const auto now = steady_now();
  if (hand_over_by_ && !committing_ && (now >= *hand_over_by_ || !desk_.is_busy()))
    hand_over();
  commit_if_due();
  if (now >= forget_at_) {
    forget_at_ = instant::max();
    desk_.keep_only({});
  }
  if (now >= beat_at_) {
    beat_at_ = now + beat_;
    // librdkafka sends a heartbeat only when something wakes it, or else once a second.
    if (rd_kafka_topic_partition_list_t* unused = nullptr;
        group_ && rd_kafka_assignment(group_->get(), &unused) == 0)
      rd_kafka_topic_partition_list_destroy(unused);
  }
  if (now >= tidy_at_)
    tidy_up();
  if (now >= landmarks_at_ + (landmarks_.lacks_some() ? 1s : 5s))
    check_landmarks();
  if (!committing_)
    next = std::min(next, desk_.commit_at());
  return has_more ? now : std::min(next, beat_at_);
}

bool session::take_outage() {
  const bool of_group = group_ && group_->take_outage();
  const bool of_retries = retries_ && retries_->link().take_outage();
  return records_->link().take_outage() || of_group || of_retries;
}

void session::serve_events(int wait_ms) {
  while (const event_handle next{rd_kafka_queue_poll(events_.get(), std::exchange(wait_ms, 0))}) {
    const auto code = rd_kafka_event_error(next.get());
    const auto type = rd_kafka_event_type(next.get());
    if (type == RD_KAFKA_EVENT_OFFSET_COMMIT) {
      end_commit(*next);
    } else if (type == RD_KAFKA_EVENT_ERROR) {
      group_->note(code, fmt::format("group '{}': {}", wanted_.group.name,
                                     rd_kafka_event_error_string(next.get())));
      if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        throw unavailable{rd_kafka_event_error_string(next.get())};
    } else if (type == RD_KAFKA_EVENT_REBALANCE) {
      owes_answer_ = true;
      if (code == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
        take_over(rd_kafka_event_topic_partition_list(next.get()));
      } else if (rd_kafka_assignment_lost(group_->get()) != 0 || !is_assigned_) {
        let_go(true);
      } else {
        desk_.enter(desk::phase::draining);
        hand_over_by_ = steady_now() + options_.hand_over;
      }
    }
  }
}

void session::take_over(const rd_kafka_topic_partition_list_t* assigned) {
  // The feeds do the reading, so that a rebalance does not throw away what they have fetched.
  owes_answer_ = false;
  rd_kafka_assign(group_->get(), list_of({}).get());

  std::set<slot> ours;
  topic_sizes topics;
  for (const auto& next : items_of(assigned)) {
    ours.insert({next.topic == retry_topic_, next.partition});
    topics[next.topic] = std::max(topics[next.topic], next.partition + 1);
  }
  desk_.keep_only(ours);
  const auto& name = wanted_.group.name;
  auto both = read_commits(admin(), std::array{name, stand_in_of(name)});
  const auto among = static_cast<std::size_t>(std::ranges::count(ours, true, &slot::is_retry));
  offsets starts;
  offsets ends;
  for (const auto which : ours) {
    const auto id = id_of(which);
    const auto found = both[0].contains(id) ? std::optional{both[0][id]} : std::nullopt;
    if (desk_.resume(which, found))
      continue;
    if (!found && !both[1].contains(id) && starts.empty())
      starts = starts_of(admin(), topics);
    auto stored = found ? progress::read(found->offset, found->metadata)
                        : progress{both[1].contains(id) ? both[1][id].offset : starts[id]};
    if (stored.owned && ends.empty())
      ends = ends_of(admin(), topics);
    const auto end = stored.owned ? ends[id] : 0;
    desk_.adopt(which, new_window(which, std::move(stored), end, among), found);
  }
  is_assigned_ = true;
  has_read_ = has_read_ || among == ours.size();
  forget_at_ = instant::max();
  desk_.enter(desk::phase::open);
}

void session::hand_over() {
  if (desk_.is_busy())
    log::warn(fmt::format("{}/{}: a rebalance has waited {} for a handler, whose message another "
                          "member may now run too; raise mailroom.messaging.kafka.hand-over",
                          wanted_.group.destination, wanted_.group.name,
                          format_duration(options_.hand_over)));
  check_landmarks();
  start_commit(true);
}

/// Unless they are lost the windows stay for now, since most partitions come straight back.
void session::let_go(bool is_lost) {
  desk_.enter(desk::phase::closed);
  if (is_lost)
    desk_.keep_only({});
  is_assigned_ = is_last_commit_ = false;
  hand_over_by_.reset();
  forget_at_ = steady_now() + options_.lease;
  if (std::exchange(owes_answer_, false))
    rd_kafka_assign(group_->get(), nullptr);
}

void session::finish() {
  if (!is_assigned_)
    return;
  store_retries();
  check_landmarks();
  const auto deadline = steady_now() + std::min(options_.timeout, longest_last_commit);
  for (bool is_sent = false; is_assigned_ && steady_now() < deadline;) {
    if (!committing_ && !std::exchange(is_sent, true))
      start_commit(true);
    if (!committing_)
      return;
    serve_events(20);
  }
}

void session::watch_all() {
  const int partitions = is_reply_channel(topic_)
                             ? count_partitions(admin(), topic_)
                             : ensure_destination(admin(), wanted_.group.destination);
  for (int number = 0; number < partitions; ++number) {
    const slot which{false, number};
    const auto start = starts_.find(id_of(which));
    if (!desk_.has(which))
      desk_.adopt(
          which, new_window(which, progress{start == starts_.end() ? 0 : start->second}, 0, 1), {});
  }
  desk_.enter(desk::phase::open);
}

/// True if there may be more.
bool session::pull(bool is_retry) {
  if (!desk_.has_room(is_retry))
    return false;
  arrived_.clear();
  arrival* next = nullptr;
  for (std::size_t bytes = 0; arrived_.size() < records_a_pull && bytes < bytes_a_pull;) {
    next = feed_of(is_retry).next();
    if (!next || next->is == arrival::kind::out_of_range)
      break;
    bytes += next->content ? next->content->body.packed().size() : 0;
    arrived_.push_back(std::move(*next));
  }

  const position_set* removed = nullptr;
  if (removals_ && !is_retry && std::ranges::count(arrived_, arrival::kind::record, &arrival::is))
    removed = &removals_->refresh(admin(), steady_now() + options_.timeout);
  for (auto& read : arrived_) {
    if (read.content && removed && removed->contains(position_of(read.partition, read.offset)))
      read = {arrival::kind::end, read.partition, read.offset + 1};
    if (group_ && !is_retry && (read.content || read.offset > 0))
      landmarks_.want(read.partition);
  }
  desk_.add(is_retry, arrived_);
  has_read_ = has_read_ || (!is_retry && !arrived_.empty());
  if (next && next->is == arrival::kind::out_of_range &&
      desk_.is_reading({is_retry, next->partition}))
    mend_position({is_retry, next->partition});
  return next != nullptr;
}

void session::mend_position(slot which) {
  const auto id = id_of(which);
  const topic_sizes topic{{id.topic, id.number + 1}};
  const auto start = starts_of(admin(), topic)[id];
  const auto name = fmt::format("{}/{}", wanted_.group.destination, wanted_.group.name);
  // Then it was past the end, even if the log has grown back since.
  if (desk_.position(which) >= start) {
    if (!which.is_retry)
      landmarks_.drop(which.partition);
    read_again(which, start);
    // Dead letters and retries are cut off by mailroom, once they are no longer needed.
  } else if (const auto lost = desk_.cut_to(which, start, !removals_ && !which.is_retry)) {
    log::error(fmt::format("{}: Kafka dropped {} records of partition {} before the group had "
                           "finished them; raise the topic's retention, or read sooner",
                           name, lost, id.number));
  }
}

void session::read_again(slot which, std::int64_t start) {
  log::warn(fmt::format("{}/{}: partition {} of '{}' has shrunk or been made anew, so it is read "
                        "again from its start",
                        wanted_.group.destination, wanted_.group.name, which.partition,
                        id_of(which).topic));
  desk_.adopt(which, new_window(which, progress{start}, 0, 1), {});
}

/// A topic that was made anew, and has grown past our place, gives no other sign of it.
void session::check_landmarks() try {
  if (!group_ || landmarks_.is_empty())
    return;
  landmarks_at_ = steady_now();
  // Commits wait meanwhile, and a partition may have no leader.
  group_->set_deadline(steady_now() + std::min<duration>(options_.timeout, 500ms));
  for (const int partition : landmarks_.check(*group_))
    if (const slot which{false, partition}; desk_.has(which))
      read_again(which, 0);
} catch (const unavailable& cause) {
  log::debug(cause.what()); // There will be a next time.
}

void session::store_retries() {
  const auto moves = desk_.take_moves();
  if (moves.empty())
    return;
  std::vector<bool> stored(moves.size(), true);
  std::string why;
  try {
    if (!producer_)
      producer_.emplace(options_);
    producer_->link().set_deadline(steady_now() + options_.timeout);
    if (!outlet_) {
      producer_->link().await_connection();
      outlet_ = producer_->open(retry_topic_);
    }
    message_builder builder{wanted_.group.destination};
    for (const auto& [receipt, body, past, due] : moves) {
      const auto headers = body.headers();
      producer_->add(*outlet_,
                     builder.build({.id = body.id(),
                                    .key = body.key(),
                                    .payload = body.payload(),
                                    .headers = &headers,
                                    .due_at = due,
                                    .expires_at = body.expires_at()}),
                     past);
    }
    for (auto& [place, cause] : producer_->finish()) {
      stored[place] = false;
      why = std::move(cause);
    }
  } catch (const unavailable& cause) {
    stored.assign(moves.size(), false);
    why = cause.what();
    outlet_.reset();
    producer_.reset();
  }
  if (!std::exchange(cannot_store_retries_, !why.empty()) && !why.empty())
    log::warn(fmt::format("{}/{}: retries wait in their own partition for now: {}",
                          wanted_.group.destination, wanted_.group.name, why));
  desk_.end_moves(moves, stored);
}

void session::commit_if_due() {
  if (!committing_ && steady_now() >= desk_.commit_at())
    start_commit(false);
}

void session::start_commit(bool is_last) {
  auto started = desk_.start_commit(metadata_limit_, is_last);
  if (!group_ || started.changes.empty()) {
    desk_.end_commit(started, true);
    if (is_last)
      let_go(false);
    return;
  }
  commits all;
  for (const auto& [which, change] : started.changes)
    all[id_of(which)] = change;
  committing_ = std::move(started);
  is_last_commit_ = is_last;
  admin().check(
      rd_kafka_commit_queue(group_->get(), list_of(all).get(), events_.get(), nullptr, nullptr),
      "commit");
}

void session::end_commit(rd_kafka_event_t& result) {
  auto code = rd_kafka_event_error(&result);
  for (const auto& next : items_of(rd_kafka_event_topic_partition_list(&result)))
    code = code == RD_KAFKA_RESP_ERR_NO_ERROR ? next.err : code;
  if (const auto ended = std::exchange(committing_, {}))
    desk_.end_commit(*ended, code == RD_KAFKA_RESP_ERR_NO_ERROR);
  // Tried again, it would give a new topic of that name the old one's offsets.
  if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
    throw unavailable{fmt::format("the topic '{}' or its retry topic was deleted", topic_)};
  if (code == RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE && metadata_limit_ < 256)
    throw needs_repair{"Kafka refuses the metadata of a commit; raise offset.metadata.max.bytes"};
  if (code == RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE)
    metadata_limit_ /= 2;
  else if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
    group_->note(code, fmt::format("a commit failed: {}", rd_kafka_err2str(code)));

  const bool is_lost =
      code == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID || code == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION;
  if (is_assigned_ && (is_lost || is_last_commit_))
    let_go(is_lost);
}

void session::tidy_up() try {
  const bool is_first = tidy_at_ == instant{};
  tidy_at_ = steady_now() + std::clamp<duration>(options_.lease / 4, 1s, 1min);
  if (is_first)
    return;
  if (!group_)
    return watch_all();
  // The retry topic keeps all for good, so what is finished has to be cut off.
  offsets cuts;
  for (const auto& [which, offset] : desk_.committed_offsets())
    if (which.is_retry && offset > std::exchange(trimmed_[id_of(which)], offset))
      cuts[id_of(which)] = offset;
  if (!cuts.empty())
    delete_before(admin(), cuts);
} catch (const unavailable& cause) {
  log::debug(cause.what()); // There will be a next time.
}

} // namespace mailroom::kafka
