#pragma once

#include "operations/gate.hpp"
#include "operations/letter_walker.hpp"
#include "operations/sampler.hpp"

namespace mailroom::detail {

/// The routes under `/api`.
class console_api {
public:
  console_api(app& owner, const gate& guard, answer_desk& readers, sampler& looks);

  void add_routes(http_server& server);
  void start();

private:
  class order;

  void add_read(http_server& server, std::string path,
                std::function<errand(const form_fields&)> begin);
  void add_action(http_server& server, std::string path,
                  std::function<http_response(const order&)> act);

  std::string destination(std::string_view given) const;
  errand list_letters(const form_fields& query);
  http_response remove_letters(letter_walker::action what, const order& given);
  http_response set_paused(bool paused, const order& given);
  http_response send(const order& given);

  app& app_;
  const gate& gate_;
  answer_desk& readers_;
  sampler& sampler_;
  answer_desk actions_; // Apart from the readers, since an action waits for the broker.
  letter_walker walker_;
};

} // namespace mailroom::detail
