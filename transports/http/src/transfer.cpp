#include "transfer.hpp"

#include <fmt/format.h>

#include <fcntl.h>

#include <algorithm>
#include <cctype>

namespace mailroom::http {
namespace {

bool is_token(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return letter > ' ' && letter < 0x7f &&
           std::string_view{"\"(),/:;<=>?@[\\]{}"}.find(static_cast<char>(letter)) ==
               std::string_view::npos;
  });
}

bool is_one_line(std::string_view text) {
  return text.find_first_of(std::string_view{"\r\n\0", 3}) == std::string_view::npos;
}

fault fault_of(CURLcode code) {
  switch (code) {
  case CURLE_OK:
    return fault::none;
  case CURLE_OPERATION_TIMEDOUT:
    return fault::timed_out;
  case CURLE_PEER_FAILED_VERIFICATION:
  case CURLE_SSL_CACERT_BADFILE:
    return fault::untrusted;
  case CURLE_WRITE_ERROR:
    return fault::too_large;
  case CURLE_UNSUPPORTED_PROTOCOL:
  case CURLE_URL_MALFORMAT:
    return fault::unusable;
  default:
    return fault::unreachable;
  }
}

int keep_from_children(void*, curl_socket_t socket, curlsocktype) {
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  return CURL_SOCKOPT_OK;
}

} // namespace

bool is_transient(const reply& got) {
  return got.fault == fault::unreachable || got.status == 408 || got.status == 429 ||
         (got.status >= 500 && got.status != 501);
}

std::string escape(std::string_view text) {
  // A length of zero would make libcurl look for a terminator.
  if (text.empty())
    return {};
  const std::unique_ptr<char, decltype(&curl_free)> escaped{
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free};
  if (!escaped)
    throw std::bad_alloc{};
  return escaped.get();
}

template <class Value>
void transfer::set(CURLoption option, Value value) {
  if (const auto code = curl_easy_setopt(handle(), option, value); code != CURLE_OK)
    unusable_ = curl_easy_strerror(code);
}

transfer::transfer(request wanted, const std::string& ca_file)
    : wanted_{std::move(wanted)}, deadline_{steady_now() + wanted_.timeout} {
  set(CURLOPT_URL, wanted_.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
  set(CURLOPT_NOSIGNAL, 1L);
  // Or a request that ends would wait for its look-up of a name, and all others with it.
  set(CURLOPT_QUICK_EXIT, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_SOCKOPTFUNCTION, keep_from_children);
  set(CURLOPT_USERAGENT, "mailroom");
  set(CURLOPT_ERRORBUFFER, error_.data());
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_WRITEDATA, this);
  if (!ca_file.empty()) {
    set(CURLOPT_CAINFO, ca_file.c_str());
    set(CURLOPT_CAPATH, nullptr);
  }
  if (wanted_.direct)
    set(CURLOPT_PROXY, "");

  if (!is_token(wanted_.method) || !is_one_line(wanted_.url) ||
      wanted_.url.find("://") == std::string::npos)
    unusable_ = "the URL must start with http:// or https://, and the method be one word";
  if (wanted_.method == "HEAD") {
    set(CURLOPT_NOBODY, 1L);
  } else {
    set(CURLOPT_CUSTOMREQUEST, wanted_.method.c_str());
    if (!wanted_.body.empty() || wanted_.method.starts_with('P')) {
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(wanted_.body.size()));
      set(CURLOPT_POSTFIELDS, wanted_.body.data());
    }
  }

  for (const auto& [name, value] : wanted_.headers) {
    if (!is_token(name) || !is_one_line(value))
      unusable_ = "a header's name is not one word, or its value not one line";
    // libcurl takes `name:` as an order to leave the header out.
    add_header(value.find_first_not_of(" \t") == std::string::npos
                   ? name + ';'
                   : fmt::format("{}: {}", name, value));
  }
  if (const auto& signer = wanted_.signer) {
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:{}", signer->region, signer->service).c_str());
    set(CURLOPT_USERNAME, signer->key_id.c_str());
    set(CURLOPT_PASSWORD, signer->secret.c_str());
  } else {
    // Spares a large body a round trip. A signature would cover it, though it is not sent.
    add_header("Expect:");
  }
  set(CURLOPT_HTTPHEADER, headers_.get());
}

void transfer::add_header(const std::string& line) {
  auto* const list = curl_slist_append(headers_.get(), line.c_str());
  if (list == nullptr)
    throw std::bad_alloc{};
  if (!headers_)
    headers_.reset(list);
}

bool transfer::begin_try() {
  const auto left = std::chrono::ceil<duration>(deadline_ - steady_now());
  set(CURLOPT_TIMEOUT_MS, std::clamp<long>(left.count(), 1, int{unlimited}));
  error_.front() = '\0';
  result_ = unusable_.empty() ? reply{} : reply{fault::unusable, unusable_};
  return unusable_.empty();
}

std::size_t transfer::on_body(char* bytes, std::size_t, std::size_t size, void* self) {
  auto& to = *static_cast<transfer*>(self);
  const auto taken = std::min(size, to.wanted_.most_reply_bytes - to.result_.body.size());
  to.result_.body.append(bytes, taken);
  return taken;
}

void transfer::read_head() {
  long status = 0;
  curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &status);
  result_.status = static_cast<int>(status);
  for (curl_header* next = nullptr;
       (next = curl_easy_nextheader(handle(), CURLH_HEADER, -1, next)) != nullptr;) {
    std::string name = next->name;
    std::ranges::transform(name, name.begin(), [](unsigned char letter) {
      return static_cast<char>(std::tolower(letter));
    });
    auto& value = result_.headers[name];
    value.append(value.empty() ? "" : ", ").append(next->value);
  }
}

std::optional<instant> transfer::end_try(CURLcode code) {
  result_.fault = fault_of(code);
  long bytes_sent = 0;
  curl_easy_getinfo(handle(), CURLINFO_REQUEST_SIZE, &bytes_sent);
  result_.sent = bytes_sent > 0;
  if (result_.fault == fault::none || result_.fault == fault::too_large)
    read_head();
  if (result_.fault == fault::too_large)
    result_.why = fmt::format("the reply is over {} bytes", wanted_.most_reply_bytes);
  else if (code != CURLE_OK)
    result_.why = error_.front() != '\0' ? error_.data() : curl_easy_strerror(code);

  if (result_.ok() || !wanted_.retry_when || !wanted_.retry_when(result_))
    return std::nullopt;
  // A try with no time to succeed would only hide this reply behind a timeout.
  const auto wait = wanted_.retry_pace.after(++tries_);
  const auto again_at = steady_now() + wait;
  return again_at + wait < deadline_ ? std::optional{again_at} : std::nullopt;
}

void transfer::cancel() {
  result_ = {fault::cancelled, "the request was cancelled"};
}

} // namespace mailroom::http
