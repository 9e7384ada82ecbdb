#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/http/client.hpp>

#include <curl/curl.h>

#include <array>

namespace mailroom::http {

/// One request as libcurl sees it, over all its tries.
class transfer {
public:
  transfer(request wanted, const std::string& ca_file);
  transfer(const transfer&) = delete;
  transfer& operator=(const transfer&) = delete;

  CURL* handle() const { return handle_.get(); }

  /// False, with the fault in the result, if the request cannot be sent.
  bool begin_try();
  /// Says when to try again, if at all.
  std::optional<instant> end_try(CURLcode code);
  void cancel();
  reply take_result() { return std::move(result_); }

private:
  template <class Value>
  void set(CURLoption option, Value value);
  void add_header(const std::string& line);
  void read_head();
  static std::size_t on_body(char* bytes, std::size_t, std::size_t size, void* self);

  request wanted_;
  instant deadline_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr,
                                                                       curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
  std::string unusable_;
  reply result_;
  int tries_ = 0;
};

} // namespace mailroom::http
