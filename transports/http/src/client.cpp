#include <mailroom/http/client.hpp>

#include "transfer.hpp"

#include <mailroom/error.hpp>

#include <algorithm>
#include <csignal>
#include <future>
#include <list>
#include <mutex>
#include <thread>

namespace mailroom::http {
namespace {

constexpr long most_idle_connections = 256;

CURLM* new_multi() {
  static const auto started = curl_global_init(CURL_GLOBAL_DEFAULT);
  auto* const multi = started == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi == nullptr)
    throw unavailable{"libcurl could not start; check the limits on memory and open files"};
  curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, most_idle_connections);
  return multi;
}

} // namespace

class client::loop {
public:
  explicit loop(std::string ca_file) : ca_file_{std::move(ca_file)} {}

  void add(request wanted, std::function<void(reply)> done, std::stop_token stop) {
    jobs added;
    added.emplace_back(*this, std::move(wanted), std::move(done), std::move(stop));
    const std::lock_guard lock{mutex_};
    incoming_.splice(incoming_.end(), added);
    wake{multi_.get()}();
  }

private:
  struct wake {
    CURLM* multi;
    void operator()() const { curl_multi_wakeup(multi); }
  };

  struct job {
    job(loop& owner, request wanted, std::function<void(reply)> done, std::stop_token stop)
        : work{std::move(wanted), owner.ca_file_}, done{std::move(done)}, stop{std::move(stop)},
          on_stop{this->stop, wake{owner.multi_.get()}} {}

    transfer work;
    std::function<void(reply)> done;
    std::stop_token stop;
    std::stop_callback<wake> on_stop;
    std::optional<instant> starts_at = instant{}; // Empty while a try runs.
  };
  using jobs = std::list<job>;

  void run(const std::stop_token& closing) {
    // Signals are for the program's own threads.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    const std::stop_callback on_closing{closing, wake{multi_.get()}};
    while (take_incoming() || !closing.stop_requested()) {
      const auto wake_at = start_and_cancel(closing.stop_requested());
      int running = 0;
      curl_multi_perform(multi_.get(), &running);
      if (collect() || closing.stop_requested())
        continue;
      const auto wait = std::chrono::ceil<duration>(wake_at - steady_now());
      curl_multi_poll(multi_.get(), nullptr, 0,
                      static_cast<int>(std::max(wait, duration::zero()).count()), nullptr);
    }
  }

  /// True if there is any job.
  bool take_incoming() {
    const std::lock_guard lock{mutex_};
    jobs_.splice(jobs_.end(), incoming_);
    return !jobs_.empty();
  }

  /// Says when the next try is due.
  instant start_and_cancel(bool closing) {
    const auto now = steady_now();
    auto soonest = now + std::chrono::hours{1};
    for (auto rest = jobs_.begin(); rest != jobs_.end();) {
      const auto next = rest++;
      if (closing || next->stop.stop_requested()) {
        curl_multi_remove_handle(multi_.get(), next->work.handle());
        next->work.cancel();
        finish(next);
      } else if (const auto starts_at = next->starts_at; starts_at && *starts_at > now) {
        soonest = std::min(soonest, *starts_at);
      } else if (starts_at && next->work.begin_try()) {
        next->starts_at.reset();
        curl_multi_add_handle(multi_.get(), next->work.handle());
      } else if (starts_at) {
        finish(next);
      }
    }
    return soonest;
  }

  /// True if any try has ended.
  bool collect() {
    bool any = false;
    int left = 0;
    while (const auto* const news = curl_multi_info_read(multi_.get(), &left)) {
      const auto code = news->data.result;
      const auto ended = std::ranges::find(jobs_, news->easy_handle,
                                           [](const job& next) { return next.work.handle(); });
      curl_multi_remove_handle(multi_.get(), ended->work.handle());
      ended->starts_at = ended->work.end_try(code);
      if (!ended->starts_at)
        finish(ended);
      any = true;
    }
    return any;
  }

  void finish(jobs::iterator ended) {
    ended->done(ended->work.take_result());
    jobs_.erase(ended);
  }

  std::string ca_file_;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{new_multi(), curl_multi_cleanup};
  std::mutex mutex_;
  jobs incoming_;
  jobs jobs_; // The thread's own.
  std::jthread thread_{[this](const std::stop_token& closing) { run(closing); }};
};

client::client(std::string ca_file) : loop_{std::make_unique<loop>(std::move(ca_file))} {}

client::~client() = default;

reply client::send(request wanted, std::stop_token stop) {
  auto result = std::make_shared<std::promise<reply>>();
  auto ended = result->get_future();
  start(
      std::move(wanted), [result](reply got) { result->set_value(std::move(got)); },
      std::move(stop));
  return ended.get();
}

void client::start(request wanted, std::function<void(reply)> done, std::stop_token stop) {
  loop_->add(std::move(wanted), std::move(done), std::move(stop));
}

} // namespace mailroom::http
