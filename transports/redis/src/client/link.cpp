#include "client/link.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>
#include <hiredis/hiredis.h>

#include <cstring>
#include <utility>

namespace mailroom::redis {
namespace {

constexpr std::size_t part_size = 32 * 1024;

// The reader builds replies in one arena: its own objects would cost two allocations each.

template <class Item>
Item* allocate(const redisReadTask* task, std::size_t count) {
  return std::pmr::polymorphic_allocator<Item>{static_cast<reply_memory*>(task->privdata)}.allocate(
      count);
}

void* place(const redisReadTask* task, const reply& value) {
  auto* at = task->parent != nullptr ? &static_cast<reply*>(task->parent->obj)->items[task->idx]
                                     : allocate<reply>(task, 1);
  return std::construct_at(at, value);
}

// Generic, because the sizes' types differ between releases of hiredis.
redisReplyObjectFunctions builders = [] {
  redisReplyObjectFunctions made{};
  made.createString = [](const redisReadTask* task, char* text, std::size_t size) {
    auto* copy = allocate<char>(task, size + 1);
    std::memcpy(copy, text, size);
    return place(task,
                 {.is = task->type == REDIS_REPLY_ERROR ? reply::kind::error : reply::kind::text,
                  .text = {copy, size}});
  };
  made.createArray = [](const redisReadTask* task, auto count) {
    const auto size = static_cast<std::size_t>(count);
    return place(task, {.is = reply::kind::list, .items = {allocate<reply>(task, size), size}});
  };
  made.createInteger = [](const redisReadTask* task, long long number) {
    return place(task, {.is = reply::kind::number, .number = number});
  };
  made.createNil = [](const redisReadTask* task) { return place(task, {}); };
  made.freeObject = [](void*) {};
  return made;
}();

} // namespace

link::link(const socket_options& options, instant deadline)
    : name_{options.name}, socket_{options, deadline}, memory_{std::make_shared<reply_memory>()},
      reader_{redisReaderCreateWithFunctions(&builders), redisReaderFree} {
  if (!reader_)
    throw std::bad_alloc{};
  reader_->privdata = memory_.get();
  reader_->maxbuf = 1 << 20;
}

void link::queue(std::span<const std::string_view> command, instant deadline) {
  starts_.clear();
  sizes_.clear();
  for (const auto word : command) {
    starts_.push_back(word.empty() ? "" : word.data());
    sizes_.push_back(word.size());
  }
  char* formatted = nullptr;
  const auto size = redisFormatCommandArgv(&formatted, static_cast<int>(command.size()),
                                           starts_.data(), sizes_.data());
  if (size < 0)
    throw std::bad_alloc{};
  const std::unique_ptr<char, void (*)(char*)> owner{formatted, redisFreeCommand};
  const std::string_view bytes{formatted, static_cast<std::size_t>(size)};
  if (output_.size() + bytes.size() > part_size)
    flush(deadline);
  if (bytes.size() > part_size)
    socket_.write(bytes, deadline);
  else
    output_ += bytes;
}

void link::flush(instant deadline) {
  if (!output_.empty())
    socket_.write(output_, deadline);
  output_.clear();
}

bool link::read_into(replies& into, instant deadline) {
  for (;;) {
    void* next = nullptr;
    if (redisReaderGetReply(reader_.get(), &next) != REDIS_OK)
      throw needs_repair{fmt::format("{} does not speak Redis's protocol; check the port, and "
                                     "whether the URL should start with rediss://",
                                     name_)};
    if (next != nullptr) {
      into.each.push_back(*static_cast<reply*>(next));
      return true;
    }
    const auto bytes = socket_.read(deadline);
    if (bytes.empty())
      return false;
    redisReaderFeed(reader_.get(), bytes.data(), bytes.size());
  }
}

void link::hand_over_memory(replies& to) {
  to.memory.push_back(std::exchange(memory_, std::make_shared<reply_memory>()));
  reader_->privdata = memory_.get();
}

replies link::receive(std::size_t count, instant deadline) {
  flush(deadline);
  replies all;
  all.each.reserve(count);
  while (all.each.size() < count)
    if (!read_into(all, deadline))
      time_out();
  hand_over_memory(all);
  return all;
}

replies link::listen(instant deadline) {
  flush(deadline);
  replies heard;
  if (read_into(heard, deadline))
    hand_over_memory(heard);
  return heard;
}

const reply& link::ask(words command, instant deadline) {
  queue(command, deadline);
  last_ = receive(1, deadline);
  return last_.each.front();
}

} // namespace mailroom::redis
