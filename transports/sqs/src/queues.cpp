#include "queues.hpp"

#include "cloud/text.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>

namespace mailroom::sqs {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t batch_size = 10;
// What SNS takes, in a message and in a batch, unless a topic is set otherwise.
constexpr std::size_t batch_bytes = 256 << 10;
constexpr auto longest_delay = 900s;

bool is_topic(std::string_view target) {
  return target.starts_with("arn:");
}

bool takes_attribute(std::string_view name, std::string_view value) {
  const auto fits = [](unsigned char letter) {
    return (letter < 0x80 && std::isalnum(letter) != 0) || letter == '_' || letter == '-' ||
           letter == '.';
  };
  return name.size() <= 256 && std::ranges::all_of(name, fits) && !name.starts_with('.') &&
         !name.ends_with('.') && name.find("..") == std::string_view::npos &&
         !boost::istarts_with(name, "aws.") && !boost::istarts_with(name, "amazon.") &&
         !trimmed(value).empty() && is_xml_text(value);
}

bool takes_lane(std::string_view key) {
  return key.size() <= 128 &&
         std::ranges::all_of(key, [](char letter) { return letter > ' ' && letter < 0x7f; });
}

/// A FIFO queue wants a message group of every message, so one with no lane gets its own.
const std::string no_lane{made_up_lane, made_up_lane};

form as_form(std::span<entry* const> members) {
  form fields{{"TopicArn", members.front()->target}};
  for (std::size_t index = 0; index < members.size(); ++index) {
    const auto& message = as_object(members[index]->fields);
    const auto member = fmt::format("PublishBatchRequestEntries.member.{}.", index + 1);
    fields.emplace_back(member + "Id", std::to_string(index));
    fields.emplace_back(member + "Message", text_at(message, "MessageBody"));
    for (const char* name : {"MessageGroupId", "MessageDeduplicationId"})
      if (message.contains(name))
        fields.emplace_back(member + name, text_at(message, name));
    int number = 0;
    for (const auto& next : object_at(message, "MessageAttributes")) {
      const auto attribute = fmt::format("{}MessageAttributes.entry.{}.", member, ++number);
      fields.emplace_back(attribute + "Name", next.key());
      fields.emplace_back(attribute + "Value.DataType", "String");
      fields.emplace_back(attribute + "Value.StringValue",
                          text_at(as_object(next.value()), "StringValue"));
    }
  }
  return fields;
}

/// A batch fails entry by entry, under HTTP 200.
void read_results(std::span<entry* const> members, const json::object& reply) {
  const auto& results =
      reply.contains("PublishBatchResult") ? object_at(reply, "PublishBatchResult") : reply;
  for (auto* const next : members)
    next->why = "the reply of SQS left out an entry of a batch";
  for (const char* list : {"Successful", "Failed"}) {
    for (const auto& next : array_at(results, list)) {
      const auto& result = as_object(next);
      const auto index = static_cast<std::size_t>(number_in(text_at(result, "Id")));
      if (index >= members.size())
        continue;
      auto& member = *members[index];
      const auto code = text_at(result, "Code");
      if (*list == 'S')
        member.trouble = trouble::none;
      else if (text_at(result, "SenderFault") == "true" && code.find("Throttl") == code.npos)
        member.trouble = trouble::invalid;
      if (member.trouble != trouble::none)
        member.why = fmt::format("'{}' did not take it: {}: {:.300}", name_in(member.target), code,
                                 text_at(result, "Message"));
    }
  }
}

} // namespace

std::size_t body_size(std::string_view payload) {
  return is_xml_text(payload) ? payload.size() : (payload.size() + 2) / 3 * 4;
}

entry entry_for(const std::string& target, const outgoing& sent, bool may_delay) {
  const bool fifo = target.ends_with(fifo_suffix);
  const auto payload = sent.body.payload();
  const bool is_text = !payload.empty() && is_xml_text(payload);
  auto head = head_of(sent, {is_text ? 10U : 9U, takes_attribute, fifo ? takes_lane : nullptr});
  if (!is_text)
    head.attributes.emplace_back(body_attribute, payload.empty() ? "empty" : "base64");
  if (!head.packed.empty())
    head.attributes.emplace_back(packed_attribute, to_base64(head.packed));

  const auto body = is_text           ? std::string{payload}
                    : payload.empty() ? std::string{empty_body}
                                      : to_base64(payload);
  auto bytes = body.size();
  json::object attributes;
  for (const auto& [name, value] : head.attributes) {
    constexpr std::string_view type = "String";
    attributes[name] = {{"DataType", type}, {"StringValue", value}};
    bytes += name.size() + type.size() + value.size();
  }
  json::object fields{{"MessageBody", body}};
  fields["MessageAttributes"] = std::move(attributes);
  if (fifo) {
    // Not the message's id: a user may send that twice, and a replay does.
    const auto token = unique_token();
    fields["MessageDeduplicationId"] = token;
    fields["MessageGroupId"] = head.lane.empty() ? no_lane + token : head.lane;
  } else if (const auto due = sent.body.due_at(); due && may_delay) {
    fields["DelaySeconds"] =
        std::clamp(std::chrono::floor<seconds>(*due - wall_now()), 0s, longest_delay).count();
  }
  return {target, std::move(fields), bytes, std::move(head.lane)};
}

bool fits_topic(const entry& made) {
  return made.bytes <= batch_bytes;
}

service_limits queue_service::limits() const {
  // A delivery can be hidden for 12 hours in all, of which its handler may have used some.
  return {.poll_size = batch_size, .most_polls = 32, .longest_hiding = 6h, .retention = 14 * 24h};
}

std::vector<bool> queue_service::in_batches(std::string_view action, std::span<entry> entries,
                                            instant by) {
  const auto call_for = [&](std::span<entry* const> members) {
    const auto& target = members.front()->target;
    if (is_topic(target))
      return aws_.to_sns("PublishBatch", target, as_form(members));
    json::array list;
    for (std::size_t index = 0; index < members.size(); ++index)
      list.emplace_back(members[index]->fields).as_object()["Id"] = std::to_string(index);
    json::object fields;
    fields["Entries"] = std::move(list);
    return aws_.to_sqs(action, target, std::move(fields));
  };
  send_in_batches(aws_, entries, {batch_size, batch_bytes, true, call_for, read_results}, by);
  return taken_of(entries);
}

void queue_service::send(std::span<entry> entries, instant by) {
  in_batches("SendMessageBatch", entries, by);
}

std::vector<bool> queue_service::put(const std::string& copies, std::span<const outgoing> sent,
                                     instant by) {
  std::vector<entry> entries;
  entries.reserve(sent.size());
  for (const auto& next : sent)
    entries.push_back(entry_for(copies, next, true));
  return in_batches("SendMessageBatch", entries, by);
}

void queue_service::remove(const std::string& queue, std::span<const std::string> handles,
                           instant by) {
  std::vector<entry> entries;
  entries.reserve(handles.size());
  for (const auto& handle : handles)
    entries.push_back({queue, json::object{{"ReceiptHandle", handle}}});
  // A handle that is no longer good leaves its message to the next holder.
  in_batches("DeleteMessageBatch", entries, by);
}

std::vector<bool> queue_service::hide(const std::string& queue, std::span<const hiding> wanted,
                                      instant by) {
  std::vector<entry> entries;
  entries.reserve(wanted.size());
  for (const auto& [handle, time] : wanted)
    entries.push_back(
        {queue, json::object{{"ReceiptHandle", handle}, {"VisibilityTimeout", time.count()}}});
  return in_batches("ChangeMessageVisibilityBatch", entries, by);
}

cloud::poll queue_service::poll(const std::string& queue, std::size_t most, patience waits,
                                seconds hide_for) const {
  const auto wait = waits == patience::none ? 0s : waits == patience::brief ? 1s : 20s;
  auto asked = aws_.to_sqs(
      "ReceiveMessage", queue,
      {{"MaxNumberOfMessages", most},
       {"WaitTimeSeconds", wait.count()},
       {"VisibilityTimeout", hide_for.count()},
       {"MessageAttributeNames", json::array{"All"}},
       {"AttributeNames", json::array{"All"}}}); // Compatible services know no later name for it.
  asked.waits = waits != patience::none;
  asked.request.timeout = wait + 15s;
  return {std::move(asked), hide_for};
}

std::vector<parcel> queue_service::parcels_in(const json::object& reply,
                                              const std::string& destination) const {
  std::vector<parcel> parcels;
  transports::envelope_reader reader{destination};
  for (const auto& next : array_at(reply, "Messages")) {
    const auto& fields = as_object(next);
    attributes head;
    for (const auto& attribute : object_at(fields, "MessageAttributes")) {
      const auto& value = as_object(attribute.value());
      head.emplace_back(attribute.key(),
                        text_at(value, "StringValue") +
                            from_base64(text_at(value, "BinaryValue")).value_or(""));
    }
    const auto& system = object_at(fields, "Attributes");
    auto lane = text_at(system, "MessageGroupId");
    // A standard queue takes message groups too, but keeps no order in them.
    if (lane.starts_with(no_lane) || !system.contains("MessageDeduplicationId"))
      lane.clear();
    auto& made = parcels.emplace_back(read_parcel(
        reader, head,
        {.id = text_at(fields, "MessageId"), .key = lane, .payload = text_at(fields, "Body")}));
    made.handle = text_at(fields, "ReceiptHandle");
    made.deliveries = static_cast<int>(number_in(text_at(system, "ApproximateReceiveCount")));
    made.sent_at = timestamp{duration{number_in(text_at(system, "SentTimestamp"))}};
  }
  return parcels;
}

bool queue_service::shows_some(const std::string& queue, instant by) {
  constexpr auto count = "ApproximateNumberOfMessages";
  const auto got = aws_.ask(
      aws_.to_sqs("GetQueueAttributes", queue, {{"AttributeNames", json::array{count}}}), by);
  return number_in(text_at(object_at(got.value({trouble::missing}), "Attributes"), count)) > 0;
}

std::vector<parcel> queue_service::gather(const std::string& queue, const std::string& destination,
                                          instant by) {
  std::vector<parcel> found;
  const auto receive = [&](patience waits, std::size_t polls) {
    const std::vector calls(polls, poll(queue, batch_size, waits, gathering).call);
    for (const auto& got : aws_.ask_all(calls, by))
      std::ranges::move(parcels_in(got.value({trouble::missing}), destination),
                        std::back_inserter(found));
  };
  // A long poll asks all of SQS's servers, yet may come back empty.
  constexpr int tries = 3;
  for (int tried = 0; found.empty() && tried < tries && (tried == 0 || shows_some(queue, by));
       ++tried)
    receive(patience::brief, 1);
  if (found.size() == batch_size)
    receive(patience::none, 9);
  return found;
}

labels queue_service::read_labels(const std::string& queue, instant by) {
  return labels_of(object_at(aws_.ask(aws_.to_sqs("ListQueueTags", queue), by).value(), "Tags"));
}

void queue_service::write_labels(const std::string& queue, const labels& before,
                                 const labels& after, instant by) {
  json::array dropped;
  for (const auto& [name, value] : before)
    if (!after.contains(name))
      dropped.emplace_back(name);
  json::object changed;
  for (const auto& [name, value] : after)
    if (const auto old = before.find(name); old == before.end() || old->second != value)
      changed[name] = value;
  if (!dropped.empty())
    aws_.ask(aws_.to_sqs("UntagQueue", queue, {{"TagKeys", dropped}}), by).value();
  if (!changed.empty())
    aws_.ask(aws_.to_sqs("TagQueue", queue, {{"Tags", changed}}), by).value();
}

} // namespace mailroom::sqs
