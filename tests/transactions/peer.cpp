// The process that the tests kill.
//
//   peer DESTINATION commit   commits a row and a message, prints `committed`, and sleeps
//   peer DESTINATION handle   takes a message through the step `charge`, writes and sends in the
//                             delivery's transaction, prints `stuck`, and sleeps

#include <iostream>
#include <thread>

#include <mailroom/mailroom.hpp>

namespace {

void hang(const char* word) {
  std::cout << word << std::endl;
  std::this_thread::sleep_for(std::chrono::hours{1});
}

} // namespace

int main(int argc, char** argv) try {
  mailroom::app app{argc, argv};
  const std::string destination = argv[1];
  const auto save_and_send = [](mailroom::transaction& tx, const std::string& to) {
    tx.execute("INSERT INTO notes (note) VALUES ('peer')");
    tx.send(to, "peer");
  };
  if (std::string_view{argv[2]} == "commit") {
    app.transaction([&](mailroom::transaction& tx) { save_and_send(tx, destination); });
    hang("committed");
  }
  app.listen(destination, {.deduplicate = true},
             [&](std::string_view, mailroom::delivery& delivery) {
               delivery.step("charge", [] { return "charged by the peer"; });
               save_and_send(delivery.transaction(), destination + ".billed");
               hang("stuck");
             });
  return app.run();
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}
