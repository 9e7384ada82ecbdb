#include "messaging/replies.hpp"

#include "messaging/checks.hpp"

#include <mailroom/dead_letters.hpp>
#include <mailroom/detail/send_call.hpp>

#include <algorithm>

namespace mailroom::detail {
namespace {

// Room for another client's address, spelled out in a name's letters.
constexpr std::size_t longest_channel = 600;

message answer(const message& request, std::string_view payload, header_map headers) {
  thread_local id_source ids;
  headers.emplace(correlation_header, request.header(correlation_header).value_or(request.id()));
  return message_builder{std::string{*request.header(reply_to_header)}}.build(
      {.id = ids.next(),
       .payload = payload,
       .headers = &headers,
       .expires_at = request.expires_at()});
}

} // namespace

bool is_request(const message& received, const listener_terms& terms) {
  const auto channel = received.header(reply_to_header);
  return channel && is_reply_channel(*channel) && channel->size() <= longest_channel &&
         std::ranges::all_of(*channel, fits_in_name) && !terms.group().temporary &&
         !holds_dead_letters(terms.group().destination);
}

message reply_to(const message& request, std::string_view payload) {
  return answer(request, payload, {});
}

message failure_of(const message& request, const listener_terms& terms, std::string_view why) {
  return answer(request, {},
                {{std::string{error_header}, std::string{why}},
                 {std::string{group_header}, terms.group().name}});
}

} // namespace mailroom::detail
