#include "topology/poster.hpp"

#include "io/text.hpp"
#include "topology/web_address.hpp"

#include <mailroom/http/client.hpp>
#include <mailroom/trace.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/core.h>
#include <openssl/hmac.h>

#include <charconv>
#include <filesystem>

namespace mailroom::cli {
namespace {

using namespace std::chrono_literals;

constexpr duration retry_for = 72h;
constexpr int most_redirects = 5;
constexpr int most_at_once = 256;
// An endpoint that is full, and has not succeeded for this long, is not waited for.
constexpr auto patience = 200ms;

/// What a component's keys say of its posts.
struct post_terms {
  post_terms(const blueprint& plan, const std::string& folder) {
    const auto address_in = [&](std::string_view key, const std::string& text) {
      auto parsed = web_address::parse(text);
      if (!parsed)
        plan.refuse(
            key,
            fmt::format("{} takes URLs such as https://example.com/hooks, with no spaces; put a "
                        "password in headers",
                        key));
      return std::move(*parsed);
    };
    for (const auto& entry : plan.allow)
      allowed.push_back(address_in("allow", entry));
    if (std::ranges::any_of(allowed, [](const web_address& entry) {
          return entry.text.find_first_of("?#*", entry.scheme.size() +
                                                     (entry.host.starts_with("*.") ? 4 : 0)) !=
                 std::string::npos;
        }))
      plan.refuse("allow",
                  "an entry of allow has no query, and * only as in https://*.example.com; "
                  "it covers all that is below its path");
    if (!plan.post.empty())
      fixed = address_in("post", plan.post);

    constexpr std::string_view encoded = "whsec_";
    const auto decoded = plan.secret.starts_with(encoded)
                             ? from_base64(plan.secret.substr(encoded.size()))
                             : plan.secret;
    if (!decoded)
      plan.refuse("secret", "a secret that starts with whsec_ must go on in base64");
    secret = *decoded;
    for (const auto& [name, value] : plan.headers)
      if (http::escape(name) != name || printable(value) != value)
        plan.refuse("headers", "a header's name must be one word, and its value one line");
    if (!plan.ca_file.empty())
      ca_file = std::filesystem::path{folder} / plan.ca_file;
    if (!ca_file.empty() && ::access(ca_file.c_str(), R_OK) != 0)
      plan.refuse("ca-file", fmt::format("cannot read '{}'; name a PEM file", ca_file));
  }

  bool allows(const web_address& target) const {
    return std::ranges::any_of(allowed,
                               [&](const web_address& entry) { return entry.allows(target); });
  }

  std::optional<web_address> fixed;
  std::vector<web_address> allowed;
  std::string secret;
  std::string ca_file;
};

std::string signature_of(std::string_view content, const std::string& secret) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (::HMAC(::EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
             reinterpret_cast<const unsigned char*>(content.data()), content.size(), digest.data(),
             &size) == nullptr)
    throw error{"OpenSSL cannot sign with HMAC-SHA256; check its configuration"};
  return "v1," + base64_of({reinterpret_cast<const char*>(digest.data()), size});
}

/// In seconds, or as a date.
std::optional<duration> wait_asked_by(const http::reply& got) {
  const auto found = got.headers.find("retry-after");
  if (found == got.headers.end())
    return std::nullopt;
  const std::string_view text = found->second;
  std::int64_t seconds = 0;
  if (std::tm date{};
      ::strptime(found->second.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date) != nullptr)
    seconds = ::timegm(&date) - ::time(nullptr);
  else if (text.empty() || std::from_chars(text.begin(), text.end(), seconds).ptr != text.end())
    return std::nullopt;
  if (seconds <= 0)
    return std::nullopt;
  return std::chrono::seconds{std::min<std::int64_t>(seconds, retry_for / 1s)};
}

/// Counts the posts under way to each origin.
class lanes : public std::enable_shared_from_this<lanes> {
public:
  lanes(int width, bool has_many) : width_{width}, has_many_{has_many} {}

  /// Waits for a place, which is held until the result is dropped. Throws retry_after.
  std::shared_ptr<void> enter(const std::string& origin, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    while (true) {
      const auto now = steady_now();
      const auto found = lanes_.find(origin);
      const bool is_full = found != lanes_.end() && found->second.posts >= width_;
      if (!is_full && posts_ < std::max(most_at_once, width_))
        break;
      if (stop.stop_requested())
        throw retry_after{0ms};
      if (is_full && has_many_ && now - found->second.moved_at > patience)
        throw retry_after{std::clamp<duration>(
            std::chrono::ceil<duration>(now - found->second.moved_at), 1s, 60s)};
      changed_.wait_for(lock, patience / 4);
    }
    ++lanes_.try_emplace(origin).first->second.posts;
    ++posts_;
    return {nullptr, [self = shared_from_this(), origin](void*) { self->leave(origin); }};
  }

  void note_success(const std::string& origin) {
    const std::lock_guard lock{mutex_};
    lanes_.at(origin).moved_at = steady_now();
  }

private:
  struct lane {
    int posts = 0;
    instant moved_at = steady_now();
  };

  void leave(const std::string& origin) {
    const std::lock_guard lock{mutex_};
    if (--lanes_.at(origin).posts == 0)
      lanes_.erase(origin);
    --posts_;
    changed_.notify_all();
  }

  int width_;
  bool has_many_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, lane> lanes_;
  int posts_ = 0;
};

class post_sender {
public:
  post_sender(const blueprint& plan, const topology& whole, std::shared_ptr<outlet> output)
      : plan_{plan}, terms_{plan, whole.folder}, output_{std::move(output)},
        payload_limit_{static_cast<std::size_t>(whole.settings.integer("mailroom.limits.payload"))},
        lanes_{
            std::make_shared<lanes>(plan.has("concurrency") ? plan.listener.options.concurrency : 8,
                                    !plan.callback.empty())},
        client_{terms_.ca_file} {}

  void handle(const message& received, delivery& current) {
    const auto headers = received.headers();
    const auto* const named =
        plan_.callback.empty() ? nullptr : find_header(headers, plan_.callback);
    const auto target = named != nullptr ? web_address::parse(*named) : terms_.fixed;
    if (!target)
      throw reject{fmt::format("the header '{}' must hold an http or https URL, with no user in it",
                               plan_.callback)};
    if (named != nullptr && !terms_.allows(*target))
      throw reject{
          fmt::format("the callback URL, at {}, is not on the allow-list", target->origin())};

    const auto* const type = find_header(headers, "content-type");
    const auto* const encoding = find_header(headers, "content-encoding");
    auto place = lanes_->enter(target->origin(), current.stop_token());
    auto made = std::make_shared<attempt>(
        attempt{std::move(place), *target, target->origin(), named == nullptr,
                type != nullptr ? *type : content_type_of(received.payload()),
                encoding != nullptr ? *encoding : "",
                steady_now() + plan_.listener.options.timeout.value_or(30s), current.defer()});
    start(made);
  }

private:
  struct attempt {
    std::shared_ptr<void> place;
    web_address target;
    std::string first_origin;
    bool is_fixed;
    std::string content_type;
    std::string content_encoding;
    instant deadline;
    deferred input;
    int redirects = 0;
  };

  http::request request_for(const attempt& next) const {
    const auto& input = next.input.message();
    http::request wanted{.url = next.target.text,
                         .body = std::string{input.payload()},
                         .timeout = std::chrono::ceil<duration>(next.deadline - steady_now()),
                         .most_reply_bytes =
                             output_->wants_output(input) ? payload_limit_ : 64 << 10};
    // They may be credentials, which a redirect must not take elsewhere.
    if (next.target.origin() == next.first_origin)
      wanted.headers.assign(plan_.headers.begin(), plan_.headers.end());
    const auto add = [&](std::string_view name, const std::string& value) {
      if (!value.empty() && std::ranges::none_of(wanted.headers, [&](const auto& it) {
            return boost::iequals(it.first, name);
          }))
        wanted.headers.emplace_back(name, value);
    };
    const auto trace = trace_of(input);
    add(traceparent_header, trace.parent);
    add(tracestate_header, trace.state);
    const bool is_plain =
        std::ranges::all_of(input.id(), [](char byte) { return byte > ' ' && byte < 0x7f; });
    const auto id = is_plain ? std::string{input.id()} : http::escape(input.id());
    const auto now = std::to_string(wall_now().time_since_epoch() / 1s);
    add("Content-Type", next.content_type);
    add("Content-Encoding", next.content_encoding);
    add("Idempotency-Key", id);
    add("Webhook-Id", id);
    add("Webhook-Timestamp", now);
    if (!terms_.secret.empty())
      add("Webhook-Signature",
          signature_of(fmt::format("{}.{}.{}", id, now, wanted.body), terms_.secret));
    return wanted;
  }

  void start(const std::shared_ptr<attempt>& next) {
    client_.start(
        request_for(*next),
        [this, next](http::reply got) {
          try {
            settle(next, std::move(got));
          } catch (...) {
            if (next->input)
              next->input.fail(std::current_exception());
          }
        },
        next->input.stop_token());
  }

  /// Throws as a handler does.
  void settle(const std::shared_ptr<attempt>& ended, http::reply got) {
    const auto origin = ended->target.origin();
    if (got.fault == http::fault::cancelled)
      throw retry_after{0ms};
    if (got.fault == http::fault::unusable)
      throw reject{fmt::format("cannot post to {}: {}", origin, got.why)};
    if (got.fault != http::fault::none && got.fault != http::fault::too_large)
      throw error{fmt::format("cannot post to {}: {}", origin, got.why)};

    const auto answered = fmt::format("{} answered {}", origin, got.status);
    if (got.status / 100 == 2)
      return succeed(ended, std::move(got));
    if (got.status == 301 || got.status == 302 || got.status == 307 || got.status == 308)
      return redirect(ended, got.headers["location"], answered);
    if (got.status < 500 && got.status != 408 && got.status != 429)
      throw reject{answered};
    if (const auto wait = wait_asked_by(got))
      throw throttled{*wait, answered};
    throw error{answered};
  }

  void succeed(const std::shared_ptr<attempt>& ended, http::reply got) {
    lanes_->note_success(ended->first_origin);
    if (!output_->wants_output(ended->input.message()))
      return ended->input.done();
    if (got.fault == http::fault::too_large)
      throw reject{"the post succeeded, but its response is over mailroom.limits.payload"};
    auto body = got.body.empty() ? std::nullopt : std::optional{std::move(got.body)};
    output_->later(std::packaged_task<void()>{[to = output_.get(), ended, body = std::move(body)] {
      to->put_out(std::move(ended->input), body);
    }});
  }

  void redirect(const std::shared_ptr<attempt>& ended, const std::string& location,
                const std::string& answered) {
    auto onward = location.empty() ? std::nullopt : ended->target.follow(location);
    if (!onward)
      throw reject{answered + ", with no http or https URL to go to"};
    if (!terms_.allows(*onward) && !(ended->is_fixed && onward->origin() == ended->first_origin))
      throw reject{fmt::format("{}, a redirect to a URL at {} that is not on the allow-list",
                               answered, onward->origin())};
    if (++ended->redirects > most_redirects)
      throw reject{fmt::format("{}, after {} redirects", answered, most_redirects)};
    ended->target = std::move(*onward);
    start(ended);
  }

  blueprint plan_;
  post_terms terms_;
  std::shared_ptr<outlet> output_;
  std::size_t payload_limit_;
  std::shared_ptr<lanes> lanes_;
  http::client client_; // Last, since its thread uses the rest.
};

/// Enough for the waits between them to add up to `retry_for`.
int attempts_for(const backoff& pace) {
  if (pace.after(1) <= 0ms)
    return unlimited;
  int attempts = 1;
  for (auto left = retry_for; left > 0ms; ++attempts) {
    const auto wait = pace.after(attempts);
    if (wait >= pace.most || pace.multiplier == 1)
      return attempts + static_cast<int>((left + wait - 1ms) / wait);
    left -= wait;
  }
  return attempts;
}

} // namespace

void check_post(const blueprint& plan, const std::string& folder) {
  const post_terms checked{plan, folder};
}

listen_options post_options(const blueprint& plan, const settings& configured) {
  const auto setting = [](std::string_view name) {
    return fmt::format("mailroom.messaging.retry.{}", name);
  };
  const auto is_set = [&](std::string_view name) {
    return configured.describe(setting(name)).origin != "default";
  };
  auto options = plan.listener.options;
  options.concurrency = 1;
  options.timeout.reset();
  auto& retry = options.retry;
  const auto first = retry.backoff.value_or(configured.time(setting("backoff")));
  if (!retry.max_backoff)
    retry.max_backoff = std::max<duration>(
        first, is_set("max-backoff") ? configured.time(setting("max-backoff")) : 1h);
  if (!retry.max_attempts && !is_set("max-attempts"))
    retry.max_attempts =
        attempts_for({first, retry.multiplier.value_or(configured.number(setting("multiplier"))),
                      *retry.max_backoff, 0});
  return options;
}

message_handler post_handler(const blueprint& plan, const topology& whole,
                             std::shared_ptr<outlet> output) {
  return [sender = std::make_shared<post_sender>(plan, whole, std::move(output))](
             const message& received, delivery& current) { sender->handle(received, current); };
}

} // namespace mailroom::cli
