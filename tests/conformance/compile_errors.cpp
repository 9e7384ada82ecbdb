// Each macro adds one mistake that users make. CMakeLists.txt has the sentence that it must give.

#include <mailroom/mailroom.hpp>

struct undescribed {
  int id;
};

void make_mistake([[maybe_unused]] mailroom::app& app) {
#if defined(SEND_WITH_NO_CODEC)
  app.send("orders", undescribed{1});
#elif defined(LISTEN_WITH_NO_CODEC)
  app.listen("orders", [](const undescribed&) {});
#elif defined(GENERIC_HANDLER)
  app.listen("orders", [](const auto&) {});
#elif defined(SINGLE_HANDLER_FOR_BATCH)
  app.listen_batch("orders", [](const std::string&) {});
#endif
}
