#include <mailroom/transaction.hpp>

#include "transactions/open_transaction.hpp"

namespace mailroom {

// The state owns this object, so the pointer to it owns nothing.
transaction::transaction(detail::runtime& owner, detail::open_transaction& state)
    : outbox{owner, {std::shared_ptr<void>{}, &state}}, state_{state} {}

native_handle transaction::native_handle() {
  return state_.native();
}

transports::sql_result transaction::run(std::string_view sql,
                                        std::initializer_list<transports::sql_argument> arguments) {
  return state_.run(sql, arguments);
}

rows transaction::rows_of(transports::sql_result result) {
  const auto shared = std::make_shared<const transports::sql_result>(std::move(result));
  rows all;
  for (std::size_t first = 0; first < shared->cells.size(); first += shared->columns.size())
    all.emplace_back(shared, first);
  return all;
}

} // namespace mailroom
