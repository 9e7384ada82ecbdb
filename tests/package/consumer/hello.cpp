// Not needed here, but it shows that the package holds its headers too, and finds CAF's.
#include <mailroom/caf.hpp>
#include <mailroom/mailroom.hpp>

#include <iostream>
#include <string>

struct greeting {
  std::string text;
};
BOOST_DESCRIBE_STRUCT(greeting, (), (text))

int main(int argc, char** argv) try {
  mailroom::app app{argc, argv};
  app.listen("greetings", [&app](const greeting& received) {
    std::cout << received.text << '\n';
    app.request_stop();
  });
  app.send("greetings", greeting{"hello"});
  return app.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
