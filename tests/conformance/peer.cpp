// The other process of the crash tests.
//
//   peer DESTINATION send             sends each input line; prints `sent LINE` or `failed WHY`
//   peer DESTINATION listen [WORD]... prints `ready`, then `start PAYLOAD` and `done PAYLOAD`
//
// It also prints `settled 1` and `buried`, once each, when the broker has confirmed the first
// message that was handled and the first that went to the dead letters.
//
// The words are `ordered`, `watch`, `parallel` (four workers) and `obey`. A peer that obeys acts
// on the start of each payload: see `obey`. What it prints also goes to the file `journal`, which
// gives one order to the events of all peers.

#include <chrono>
#include <csignal>
#include <fstream>
#include <iostream>
#include <latch>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include <mailroom/mailroom.hpp>

namespace {

using namespace std::chrono_literals;

void say(const std::string& event) {
  static std::mutex mutex;
  static std::ofstream journal{"journal", std::ios::app};
  std::scoped_lock lock{mutex};
  journal << event + "\n" << std::flush;
  std::cout << event + "\n" << std::flush;
}

void obey(const std::string& payload, mailroom::delivery& delivery) {
  if (payload.starts_with("stuck")) {
    std::this_thread::sleep_for(1h);
  } else if (payload.starts_with("slow")) {
    std::this_thread::sleep_for(60ms);
  } else if (payload.starts_with("poison")) {
    std::this_thread::sleep_for(20ms);
    std::raise(SIGKILL);
  } else if (payload.starts_with("patient")) {
    std::latch stopped{1};
    std::stop_callback on_stop{delivery.stop_token(), [&] { stopped.count_down(); }};
    stopped.wait();
    say("stopped " + payload);
    throw std::runtime_error{"told to stop"};
  }
}

int send_lines(mailroom::app& app, const std::string& destination) {
  // A file size limit then acts as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  for (std::string line; std::getline(std::cin, line);) {
    try {
      app.send(destination, line);
      std::cout << "sent " << line << std::endl;
    } catch (const mailroom::error& cause) {
      std::cout << "failed " << cause.what() << std::endl;
    }
  }
  return 0;
}

int listen(mailroom::app& app, const std::string& destination, const std::set<std::string>& words) {
  const auto listener = app.listen(
      destination,
      {.concurrency = words.contains("parallel") ? 4 : 1,
       .ordered = words.contains("ordered"),
       .watch = words.contains("watch")},
      [obeys = words.contains("obey")](const std::string& payload, mailroom::delivery& delivery) {
        say("start " + payload);
        if (obeys)
          obey(payload, delivery);
        say("done " + payload);
      });
  std::once_flag started;
  std::once_flag settled;
  std::once_flag buried;
  return app.run([&] {
    std::call_once(started, say, "ready");
    if (listener.stats().handled > 0)
      std::call_once(settled, say, "settled 1");
    if (listener.stats().dead > 0)
      std::call_once(buried, say, "buried");
    return false;
  });
}

} // namespace

int main(int argc, char** argv) try {
  mailroom::app app{argc, argv};
  const std::set<std::string> words(argv + 2, argv + argc);
  return words.contains("send") ? send_lines(app, argv[1]) : listen(app, argv[1], words);
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}
