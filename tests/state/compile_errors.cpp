#include <mailroom/cache.hpp>

struct undescribed {};

void wrap_functions(const mailroom::cache<int>& numbers) {
  numbers.wrap([](int number) { return number; })(1);
#ifdef ARGUMENT_WITH_NO_KEY
  numbers.wrap([](undescribed) { return 1; })({});
#endif
#ifdef WRONG_RESULT
  numbers.wrap([](int) { return undescribed{}; })(1);
#endif
}
