#include <mailroom/codec.hpp>

#include <vector>

namespace compile_errors {

struct undescribed {};

struct constructed {
  explicit constructed(int initial) : value{initial} {}
  int value;
};
BOOST_DESCRIBE_STRUCT(constructed, (), (value))

struct parcel {
#if defined(UNDESCRIBED_MEMBER)
  std::vector<undescribed> contents;
#elif defined(CONST_MEMBER)
  const int contents = 0;
#elif defined(NO_DEFAULT_CONSTRUCTOR)
  std::vector<constructed> contents;
#else
  std::vector<int> contents;
#endif
};
BOOST_DESCRIBE_STRUCT(parcel, (), (contents))

parcel unpack(std::string_view payload) {
  return mailroom::codec<parcel>::decode(payload);
}

} // namespace compile_errors
