// The raw limit on Redis: pipelined XADD, and XREADGROUP with one XACK a batch, on one connection.

#include "raw.hpp"

#include <boost/url/url_view.hpp>
#include <fmt/core.h>
#include <hiredis/hiredis.h>

#include <span>
#include <stdexcept>

namespace bench {

namespace {

std::span<redisReply*> elements(const redisReply* array) {
  return {array->element, array->elements};
}

std::string_view text_of(const redisReply* string) {
  return {string->str, string->len};
}

class store {
public:
  explicit store(const std::string& address) {
    const boost::urls::url_view url{address};
    context_.reset(redisConnect(url.host().c_str(), url.port_number()));
    if (context_->err != 0)
      throw std::runtime_error{context_->errstr};
    run({"AUTH", url.password()});
    if (run({"EXISTS", "messages"})->integer == 0)
      run({"XGROUP", "CREATE", "messages", "group", "0", "MKSTREAM"});
  }

  void insert(std::size_t first, std::size_t end) {
    for (auto number = first; number < end; ++number)
      append({"XADD", "messages", "*", "p", payload(number)});
    for (auto number = first; number < end; ++number)
      next_reply();
  }

  bool exchange(tally& seen) {
    if (held_) {
      std::vector<std::string_view> ack{"XACK", "messages", "group"};
      for (const auto* entry : held_entries())
        ack.push_back(text_of(elements(entry)[0]));
      append(ack);
    }
    append({"XREADGROUP", "GROUP", "group", "consumer", "COUNT", std::to_string(raw_batch_size),
            "STREAMS", "messages", ">"});
    if (held_)
      next_reply();
    held_ = next_reply();
    if (held_->type == REDIS_REPLY_NIL) {
      held_.reset();
      return false;
    }
    for (const auto* entry : held_entries())
      seen.mark(number_of(text_of(elements(elements(entry)[1])[1])));
    return true;
  }

  std::size_t unfinished() {
    const auto groups = run({"XINFO", "GROUPS", "messages"});
    const auto fields = elements(elements(groups.get())[0]);
    std::size_t count = 0;
    for (std::size_t at = 0; at < fields.size(); at += 2) {
      if (text_of(fields[at]) == "pending" || text_of(fields[at]) == "lag")
        count += fields[at + 1]->integer;
    }
    return count;
  }

private:
  using reply = owner<redisReply, freeReplyObject>;

  std::span<redisReply*> held_entries() const {
    return elements(elements(elements(held_.get())[0])[1]);
  }

  void append(const std::vector<std::string_view>& words) {
    starts_.clear();
    sizes_.clear();
    for (const auto word : words) {
      starts_.push_back(word.data());
      sizes_.push_back(word.size());
    }
    redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), starts_.data(),
                           sizes_.data());
  }

  reply next_reply() {
    void* received = nullptr;
    if (redisGetReply(context_.get(), &received) != REDIS_OK)
      throw std::runtime_error{context_->errstr};
    reply next{static_cast<redisReply*>(received)};
    if (next->type == REDIS_REPLY_ERROR)
      throw std::runtime_error{next->str};
    return next;
  }

  reply run(const std::vector<std::string_view>& words) {
    append(words);
    return next_reply();
  }

  owner<redisContext, redisFree> context_;
  reply held_;
  std::vector<const char*> starts_;
  std::vector<std::size_t> sizes_;
};

} // namespace

} // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  return run_driver(argc, argv, raw_steps<store>(),
                    fmt::format("hiredis {}.{}.{}", HIREDIS_MAJOR, HIREDIS_MINOR, HIREDIS_PATCH));
}
