#include "messaging/compression.hpp"

#include <mailroom/delivery.hpp>

#include <fmt/format.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <new>

namespace mailroom::detail {
namespace {

constexpr std::string_view zstd_name = "zstd";
// Below this, a frame costs microseconds and saves next to nothing.
constexpr std::size_t smallest_compressed = 256;
// More than the header takes.
constexpr std::size_t least_saving = 32;
constexpr int level = 1;

/// Making a context costs more than a small frame does, so each thread keeps its own.
template <auto Create, auto Free>
auto* thread_context() {
  thread_local std::unique_ptr<std::remove_pointer_t<decltype(Create())>, decltype(Free)> context{
      nullptr, Free};
  if (!context)
    context.reset(Create());
  if (!context)
    throw std::bad_alloc{};
  return context.get();
}

/// A size, or one of zstd's two values for none.
unsigned long long stated_size(const message& stored) {
  return ZSTD_getFrameContentSize(stored.payload().data(), stored.payload().size());
}

[[noreturn]] void reject_damaged(std::string_view why) {
  throw reject{fmt::format("the zstd payload is damaged ({}); send the message again", why)};
}

[[noreturn]] void reject_too_large(std::size_t largest_payload) {
  throw reject{fmt::format("the zstd payload expands past mailroom.limits.payload ({}); if it is "
                           "meant to, raise the limit and replay it",
                           largest_payload)};
}

} // namespace

message build_compressed(message_builder& builder, message_parts parts, std::string& scratch) {
  const auto payload = parts.payload;
  if (payload.size() < smallest_compressed)
    return builder.build(parts);

  auto* context = thread_context<ZSTD_createCCtx, ZSTD_freeCCtx>();
  ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
  ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
  scratch.resize(payload.size() - least_saving);
  const auto size =
      ZSTD_compress2(context, scratch.data(), scratch.size(), payload.data(), payload.size());
  // As a rule, because the frame would be no smaller.
  if (ZSTD_isError(size) != 0)
    return builder.build(parts);

  auto headers = parts.headers != nullptr ? *parts.headers : header_map{};
  headers.emplace(encoding_header, zstd_name);
  parts.headers = &headers;
  parts.payload = {scratch.data(), size};
  return builder.build(parts);
}

std::size_t room_to_decompress(const message& stored, std::size_t largest_payload) {
  return std::clamp<unsigned long long>(stated_size(stored), 1, largest_payload);
}

message decompress(const message& stored, std::size_t largest_payload) {
  if (stored.header(transports::version_header))
    throw reject{"its mailroom-version is not 1; upgrade this program and replay it"};
  if (const auto damage = damage_of(stored))
    throw reject{std::string{*damage}};
  if (stored.header(encoding_header) != zstd_name)
    throw reject{"the payload has an encoding other than zstd; upgrade this program and replay it"};
  const auto stated = stated_size(stored);
  if (stated == ZSTD_CONTENTSIZE_ERROR)
    reject_damaged("it does not start with a frame");
  const bool is_sized = stated != ZSTD_CONTENTSIZE_UNKNOWN;
  if (is_sized && stated > largest_payload)
    reject_too_large(largest_payload);

  // In one call zstd needs no window of its own, so this is all the memory that a frame can take.
  const auto room = room_to_decompress(stored, largest_payload);
  const auto bytes = std::make_unique_for_overwrite<char[]>(room);
  const auto size =
      ZSTD_decompressDCtx(thread_context<ZSTD_createDCtx, ZSTD_freeDCtx>(), bytes.get(), room,
                          stored.payload().data(), stored.payload().size());
  if (!is_sized && ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall)
    reject_too_large(largest_payload);
  if (ZSTD_isError(size) != 0)
    reject_damaged(ZSTD_getErrorName(size));
  return unmarked(stored, {bytes.get(), size}, stored.headers());
}

message unmarked(const message& stored, std::string_view payload, header_map headers) {
  headers.erase(std::string{encoding_header});
  return message_builder{stored.destination()}.build({.id = stored.id(),
                                                      .key = stored.key(),
                                                      .payload = payload,
                                                      .headers = &headers,
                                                      .priority = stored.priority(),
                                                      .due_at = stored.due_at(),
                                                      .expires_at = stored.expires_at(),
                                                      .only_group = stored.only_group()});
}

} // namespace mailroom::detail
