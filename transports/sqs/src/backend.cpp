#include "cloud/publishing.hpp"
#include "layout.hpp"

#include "cloud/text.hpp"

#include <mailroom/schema.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <random>

namespace mailroom::sqs {
namespace {

using transports::refusal;

/// The entries of one try at a call of `publish`, and the message of each.
struct consignment {
  std::vector<entry> entries;
  std::vector<numbered> sources;

  void add(entry made, const numbered& source) {
    entries.push_back(std::move(made));
    sources.push_back(source);
  }
};

struct tagged_queue {
  std::string url;
  json::object tags;
};

class sqs_service final : public queue_service {
public:
  sqs_service(const url& address, const settings& from)
      : queue_service{address, from}, layout_{*this, from} {}

  transports::capabilities capabilities() const override {
    return common_capabilities(layout_.names().fifo);
  }

  void check_send(const message& sent) const override {
    check_name(sent.destination());
    check_size(sent, body_size(sent.payload()), largest_message, "SQS");
  }

  void check_listen(const transports::subscription& wanted) const override {
    check_name(wanted.group.destination);
  }

  std::vector<refusal> publish(const by_destination& sent, instant by) override {
    return publish_until_found(
        sent, duration{50}, by,
        [&](const by_destination& left, std::vector<refusal>& refused) {
          return try_to_publish(left, refused, by);
        },
        [&](const std::string& destination) {
          return fmt::format("the queue or the topic of '{}' is missing; declare its groups again",
                             destination);
        });
  }

  std::vector<placement> declare(std::span<const transports::group_spec> groups,
                                 instant by) override {
    check_name(groups.front().destination);
    return layout_.declare(groups, by);
  }

  bool forget(const std::string& destination, const std::string& group, instant by) override {
    return layout_.forget(destination, group, by);
  }

  std::optional<std::string> store_of(const std::string& destination, instant by) override {
    return aws().url_of(layout_.names().plain(destination), by);
  }

  std::vector<destination_status> inspect(const std::string& only, instant by) override {
    // The queue of a group starts with a stem, and a plain one may have the name as it is.
    const auto stem = names::stem(only);
    auto queues = tagged_queues(stem.starts_with('_') ? "" : stem, false, by);
    std::erase_if(queues, [&](const tagged_queue& next) {
      return !only.empty() && text_at(next.tags, destination_tag) != only;
    });
    std::vector<call> calls;
    calls.reserve(queues.size());
    for (const auto& next : queues)
      calls.push_back(
          aws().to_sqs("GetQueueAttributes", next.url, {{"AttributeNames", json::array{"All"}}}));
    const auto answers = aws().ask_all(calls, by);

    std::map<std::string, destination_status> named;
    for (std::size_t index = 0; index < queues.size(); ++index) {
      const auto& attributes = object_at(answers[index].value({trouble::missing}), "Attributes");
      const auto count = [&](const std::string& which) {
        return number_in(text_at(attributes, "ApproximateNumberOfMessages" + which));
      };
      const auto destination = text_at(queues[index].tags, destination_tag);
      const auto group = text_at(queues[index].tags, group_tag);
      auto& status = named.try_emplace(destination, destination_status{destination}).first->second;
      if (group.empty())
        status.kept = count("") + count("NotVisible") + count("Delayed");
      else if (answers[index])
        status.groups.push_back({group, count(""), count("NotVisible"), count("Delayed")});
    }
    std::vector<destination_status> all;
    all.reserve(named.size());
    for (auto& [name, status] : named)
      all.push_back(std::move(status));
    return all;
  }

  void tidy(instant by) override {
    for (const auto& [url, tags] : tagged_queues(std::string{temporary_prefix}, true, by))
      if (timestamp{duration{number_in(text_at(tags, expiry_tag))}} < wall_now())
        forget(text_at(tags, destination_tag), text_at(tags, group_tag), by);
  }

private:
  static void check_name(const std::string& destination) {
    if (destination.ends_with(fifo_suffix))
      throw usage_error{fmt::format(
          "'{}' is the name of a FIFO queue; leave out '{}', and put fifo=true in the URL",
          destination, fifo_suffix)};
  }

  /// Mailroom's own queues, of the kind that this process uses. Of temporary ones, a sample.
  std::vector<tagged_queue> tagged_queues(const std::string& prefix, bool temporary, instant by) {
    auto urls = aws().list_queues(prefix, by);
    std::erase_if(urls, [&](const std::string& url) {
      return name_in(url).starts_with(temporary_prefix) != temporary;
    });
    // Every listener tidies, and an account has only 30 calls a second for tags.
    if (constexpr std::size_t few = 8; temporary && urls.size() > few) {
      std::ranges::shuffle(urls, std::minstd_rand{std::random_device{}()});
      urls.resize(few);
    }
    std::vector<call> calls;
    calls.reserve(urls.size());
    for (const auto& url : urls)
      calls.push_back(aws().to_sqs("ListQueueTags", url));
    const auto answers = aws().ask_all(calls, by);

    std::vector<tagged_queue> found;
    for (std::size_t index = 0; index < urls.size(); ++index) {
      const auto& tags =
          object_at(answers[index].value({trouble::missing, trouble::denied}), "Tags");
      const transports::group_spec group{.destination = text_at(tags, destination_tag),
                                         .name = text_at(tags, group_tag),
                                         .temporary = temporary};
      if (const auto name = name_in(urls[index]);
          name == layout_.names().plain(group.destination) || name == layout_.names().of(group))
        found.push_back({urls[index], tags});
    }
    return found;
  }

  void address(const route& to, const std::vector<numbered>& messages, consignment& into,
               std::vector<refusal>& refused, instant by) {
    std::map<std::string, std::optional<std::string>> groups;
    auto subscribers = to.subscribers;
    const bool avoids_topic = subscribers && subscribers->contains(name_in(to.queue));
    for (const auto& next : messages) {
      const auto& body = *next.body;
      if (const std::string group{body.only_group()}; !group.empty()) {
        if (!groups.contains(group))
          groups.emplace(group, layout_.queue_of(body.destination(), group, by));
        if (const auto& queue = groups.at(group))
          into.add(entry_for(*queue, {.body = body, .shared = true}, true), next);
        else
          refused.push_back(transports::missing_group(next.publication, next.index, body));
      } else if (!to.uses_topic()) {
        // What a queue delays cannot be handed to the groups that are yet to come.
        into.add(entry_for(to.queue, {body}, !to.holds()), next);
      } else {
        const cloud::outgoing shared{.body = body, .shared = to.has_groups};
        if (auto made = entry_for(to.topic(), shared, false); !avoids_topic && fits_topic(made)) {
          into.add(std::move(made), next);
          continue;
        }
        if (!subscribers)
          subscribers = layout_.subscribers(to, by);
        if (subscribers->empty())
          throw unavailable{fmt::format(
              "the topic of '{}' feeds no queue; declare its groups again", body.destination())};
        for (const auto& [name, subscription] : *subscribers)
          into.add(entry_for(to.url_of(name), shared, false), next);
      }
    }
  }

  /// Returns what has to be sent again.
  by_destination try_to_publish(const by_destination& sent, std::vector<refusal>& refused,
                                instant by) {
    consignment all;
    std::vector<std::string> destinations;
    for (const auto& [destination, messages] : sent) {
      if (!is_reply_channel(destination))
        destinations.push_back(destination);
      else if (const auto queue = store_of(destination, by))
        for (const auto& next : messages)
          all.add(entry_for(*queue, {*next.body}, true), next);
    }
    const auto routes = layout_.routes_to(destinations, by);
    for (std::size_t index = 0; index < routes.size(); ++index)
      address(routes[index], sent.at(destinations[index]), all, refused, by);
    send(all.entries, by);

    by_destination again;
    for (std::size_t index = 0; index < all.entries.size(); ++index) {
      const auto& [result, source] = std::tie(all.entries[index], all.sources[index]);
      const auto& destination = source.body->destination();
      if (result.trouble == trouble::invalid) {
        refused.push_back({source.publication, source.index, result.why});
      } else if (result.trouble == trouble::missing && !is_reply_channel(destination) &&
                 !name_in(result.target).starts_with(temporary_prefix)) {
        layout_.drop_route(destination);
        again[destination].push_back(source);
      }
    }
    // A send that was slow may have landed after what was held had been handed to the first groups.
    for (std::size_t index = 0; index < routes.size(); ++index)
      if (routes[index].holds() && steady_now() > routes[index].read_at + stage_life * 2)
        if (const auto now = layout_.routes_to({destinations[index]}, by).front();
            !now.holds() && now.uses_topic())
          again[destinations[index]] = sent.at(destinations[index]);
    return again;
  }

  layout layout_;
};

std::unique_ptr<transports::transport> make(const url& address, const settings& from) {
  return make_transport(std::make_unique<sqs_service>(address, from), from);
}

std::optional<derived_default> region_of_the_sdks(const setting_reader&) {
  for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"})
    if (auto region = variable(name); !region.empty())
      return derived_default{std::move(region), name};
  return std::nullopt;
}

} // namespace
} // namespace mailroom::sqs

MAILROOM_BACKEND(sqs) {
  using namespace mailroom;
  transports::register_scheme("sqs", sqs::make);
  register_settings({{.name = std::string{sqs::region_setting},
                      .default_value = "us-east-1",
                      .derive = sqs::region_of_the_sdks,
                      .derived_from = "`AWS_REGION` or `AWS_DEFAULT_REGION`",
                      .help = "The region that requests to `sqs://HOST:PORT` are signed for."}});
}
