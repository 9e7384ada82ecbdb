#include "subscriptions.hpp"

#include "cloud/text.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>

namespace mailroom::pubsub {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t batch_size = 1000;
constexpr std::size_t longest_value = 1024;
// Smaller than is allowed, so that a large send is several requests at once.
constexpr std::size_t publish_bytes = 1 << 20;
// Half of what is allowed.
constexpr std::size_t settle_bytes = 256 << 10;

bool takes_attribute(std::string_view name, std::string_view value) {
  return name.size() <= 256 && value.size() <= longest_value &&
         !boost::istarts_with(name, "goog") && is_xml_text(name) && is_xml_text(value);
}

bool takes_lane(std::string_view key) {
  return key.size() <= longest_value && is_xml_text(key);
}

json::array fields_of(std::span<entry* const> members) {
  json::array list;
  for (const auto* const next : members)
    list.push_back(next->fields);
  return list;
}

} // namespace

entry entry_for(const std::string& topic, const cloud::outgoing& sent) {
  // Dead letters are listed and replayed in any order, and so go in full batches.
  const bool keeps_order = !holds_dead_letters(sent.body.destination());
  auto head = head_of(sent, {100, takes_attribute, keeps_order ? takes_lane : nullptr});
  std::string prefix;
  if (auto packed = to_base64(head.packed); packed.size() > longest_value) {
    head.attributes.emplace_back(prefix_attribute, std::to_string(head.packed.size()));
    prefix = std::move(head.packed);
  } else if (!packed.empty()) {
    head.attributes.emplace_back(packed_attribute, std::move(packed));
  }

  const auto data = to_base64(prefix.append(sent.body.payload()));
  auto bytes = data.size() + head.lane.size();
  json::object attributes;
  for (const auto& [name, value] : head.attributes) {
    attributes[name] = value;
    bytes += name.size() + value.size();
  }
  json::object fields{{"data", data}};
  fields["attributes"] = std::move(attributes);
  if (!head.lane.empty())
    fields["orderingKey"] = head.lane;
  return {topic, std::move(fields), bytes, std::move(head.lane)};
}

service_limits subscription_service::limits() const {
  return {.poll_size = batch_size, .most_polls = 8, .longest_hiding = 600s, .retention = 31 * 24h};
}

void subscription_service::send(std::span<entry> entries, instant by) {
  const auto call_for = [&](std::span<entry* const> members) {
    json::object fields;
    fields["messages"] = fields_of(members);
    return google_.to("topics.publish", "POST", members.front()->target, ":publish", fields);
  };
  send_in_batches(google_, entries, {batch_size, publish_bytes, false, call_for}, by);
}

std::vector<bool> subscription_service::put(const std::string& copies,
                                            std::span<const cloud::outgoing> sent, instant by) {
  std::vector<entry> entries;
  entries.reserve(sent.size());
  for (const auto& next : sent)
    entries.push_back(entry_for(copies, next));
  send(entries, by);
  return taken_of(entries);
}

std::vector<bool> subscription_service::settle(const std::string& queue, std::span<entry> entries,
                                               instant by) {
  const auto call_for = [&](std::span<entry* const> members) {
    const auto& deadline = members.front()->target;
    json::object fields;
    fields["ackIds"] = fields_of(members);
    if (!deadline.empty())
      fields["ackDeadlineSeconds"] = number_in(deadline);
    return google_.to("subscriptions.consume", "POST", queue,
                      deadline.empty() ? ":acknowledge" : ":modifyAckDeadline", fields);
  };
  send_in_batches(google_, entries, {batch_size, settle_bytes, true, call_for}, by);
  return taken_of(entries);
}

void subscription_service::remove(const std::string& queue, std::span<const std::string> handles,
                                  instant by) {
  std::vector<entry> entries;
  entries.reserve(handles.size());
  for (const auto& handle : handles)
    entries.push_back({"", json::string{handle}, handle.size()});
  settle(queue, entries, by);
}

std::vector<bool> subscription_service::hide(const std::string& queue,
                                             std::span<const hiding> wanted, instant by) {
  std::vector<entry> entries;
  entries.reserve(wanted.size());
  for (const auto& [handle, time] : wanted)
    entries.push_back({std::to_string(time.count()), json::string{handle}, handle.size()});
  return settle(queue, entries, by);
}

cloud::poll subscription_service::poll(const std::string& queue, std::size_t most, patience waits,
                                       seconds /*hide_for*/) const {
  json::object fields{{"maxMessages", most}};
  if (waits == patience::none)
    fields["returnImmediately"] = true;
  auto asked = google_.to("subscriptions.consume", "POST", queue, ":pull", fields);
  asked.waits = waits != patience::none;
  asked.request.timeout = 120s;
  return {std::move(asked), first_deadline};
}

std::vector<parcel> subscription_service::parcels_in(const json::object& reply,
                                                     const std::string& destination) const {
  std::vector<parcel> parcels;
  transports::envelope_reader reader{destination};
  for (const auto& next : array_at(reply, "receivedMessages")) {
    const auto& delivery = as_object(next);
    const auto& fields = object_at(delivery, "message");
    const auto named = labels_of(object_at(fields, "attributes"));
    const auto data = from_base64(text_at(fields, "data"));
    if (!data)
      throw unavailable{"Pub/Sub gave a message whose data is not base64; check the endpoint"};
    auto& made = parcels.emplace_back(read_parcel(reader, {named.begin(), named.end()},
                                                  {.id = text_at(fields, "messageId"),
                                                   .key = text_at(fields, "orderingKey"),
                                                   .payload = *data}));
    made.handle = text_at(delivery, "ackId");
    made.deliveries = static_cast<int>(number_in(text_at(delivery, "deliveryAttempt")));
    made.sent_at = time_in(text_at(fields, "publishTime")).value_or(wall_now());
  }
  return parcels;
}

std::vector<parcel> subscription_service::gather(const std::string& queue,
                                                 const std::string& destination, instant by) {
  // Pub/Sub cannot say that a subscription is empty, only give nothing for a while. An emulator
  // can.
  const bool knows = google_.is_emulated();
  auto asked = poll(queue, batch_size, knows ? patience::none : patience::brief, gathering).call;
  std::vector<parcel> found;
  for (const auto quiet_at = steady_now() + 2500ms;;) {
    if (!knows)
      asked.request.timeout = std::chrono::ceil<duration>(quiet_at - steady_now());
    const auto got = google_.ask(asked, by);
    found = parcels_in(got.value({trouble::missing}), destination);
    if (!found.empty() || !got || knows || steady_now() + 400ms > quiet_at)
      break;
    rest(100ms, by, "Pub/Sub gives nothing yet; raise mailroom.messaging.timeout");
  }
  std::vector<hiding> longer;
  longer.reserve(found.size());
  for (const auto& next : found)
    longer.push_back({next.handle, gathering});
  hide(queue, longer, by);
  return found;
}

labels subscription_service::read_labels(const std::string& queue, instant by) {
  return labels_of(
      object_at(google_.ask(google_.to("subscriptions.get", "GET", queue), by).value(), "labels"));
}

void subscription_service::write_labels(const std::string& queue, const labels& /*before*/,
                                        const labels& after, instant by) {
  const json::object fields{{"subscription", json::object{{"labels", object_of(after)}}},
                            {"updateMask", "labels"}};
  google_.ask(google_.to("subscriptions.update", "PATCH", queue, {}, fields), by).value();
}

} // namespace mailroom::pubsub
