#include "shop.hpp"

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <bit>
#include <cmath>
#include <limits>
#include <sstream>

using Catch::Contains;

namespace {

/// Catch's --rng-seed picks other cases.
template <class Property>
void check_property(int cases, Property property) {
  rc::detail::TestParams params;
  params.seed = Catch::rngSeed();
  params.maxSuccess = cases;
  rc::detail::TestListenerAdapter silent;
  const auto result =
      rc::detail::checkProperty(rc::detail::toProperty(property), {}, params, silent, {});
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  INFO("seed " << params.seed << ": " << report.str());
  CHECK(result.template is<rc::detail::SuccessResult>());
}

template <class T>
T any_bits() {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<T>());
}

template <class Real>
using bits_of = std::conditional_t<std::same_as<Real, float>, std::uint32_t, std::uint64_t>;

template <class Real>
bool same_bits(Real left, Real right) {
  return std::bit_cast<bits_of<Real>>(left) == std::bit_cast<bits_of<Real>>(right);
}

std::string any_text() {
  using namespace std::string_literals;
  const auto piece = rc::gen::element("a"s, "plain words"s, "\""s, "\\"s, "/"s, "\n"s, "\0"s,
                                      "\x1F"s, "\x7F"s, "é"s, "€"s, "😀"s);
  std::string text;
  for (const auto& each : *rc::gen::container<std::vector<std::string>>(piece))
    text += each;
  return text;
}

shop::order any_order() {
  shop::order order{{any_bits<std::int64_t>()},
                    *rc::gen::element(shop::status::placed, shop::status::paid)};
  for (const double price : *rc::gen::resize(8, rc::gen::arbitrary<std::vector<double>>()))
    order.items.push_back({any_text(), price});
  if (any_bits<bool>())
    order.note = any_text();
  if (any_bits<bool>())
    order.shelves.emplace()[any_text()] = *rc::gen::arbitrary<std::vector<int>>();
  return order;
}

} // namespace

TEMPLATE_TEST_CASE("integers round-trip up to their limits", "", std::int8_t, std::uint8_t,
                   std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, std::int64_t,
                   std::uint64_t) {
  using limits = std::numeric_limits<TestType>;
  const auto range = "from " + std::to_string(limits::min()) + " to " + encode(limits::max());
  for (const TestType edge : {limits::min(), limits::max()}) {
    CHECK(decode<TestType>(encode(edge)) == edge);
    CHECK(decode<TestType>(encode(edge) + ".0") == edge);
    auto beyond = encode(edge);
    ++beyond.back(); // No limit ends in 9.
    CHECK_THAT(decode_error<TestType>(edge == 0 ? "-1" : beyond), Contains(range));
  }
  check_property(200, [] {
    const auto value = any_bits<TestType>();
    RC_ASSERT(encode(value) == std::to_string(value));
    RC_ASSERT(decode<TestType>(encode(value)) == value);
  });
}

TEST_CASE("any spelling of a whole number is an integer") {
  CHECK(decode<std::vector<int>>("[2.0,1e2,1E+2,-1.50e1,1200e-2,0.05e2,0e999]") ==
        std::vector{2, 100, 100, -15, 12, 5, 0});
  CHECK(decode<std::vector<unsigned>>("[-0,-0.0]") == std::vector{0U, 0U});
  CHECK(decode<std::int64_t>("9007199254740993.0") == 9'007'199'254'740'993);
  CHECK(decode<int>("1" + std::string(5000, '0') + "e-5000") == 1);
  for (const auto* fraction : {"2.5", "1e-1", "-0.1", "1.00000000000000000000001", "1e-999"})
    CHECK_THAT(decode_error<int>(fraction), Contains("not a fraction"));
  for (const auto* huge : {"1e19", "-1e19", "1e2000000000", "123456789012345678901234567890"})
    CHECK_THAT(decode_error<std::int64_t>(huge), Contains("must be an integer from"));
}

TEMPLATE_TEST_CASE("every finite real round-trips bit for bit", "", float, double) {
  using limits = std::numeric_limits<TestType>;
  for (const TestType edge : {TestType{0}, limits::denorm_min(), limits::min(), limits::max(),
                              limits::epsilon(), TestType{0x1p53}, TestType{0x1p63}}) {
    CHECK(same_bits(decode<TestType>(encode(edge)), edge));
    CHECK(same_bits(decode<TestType>(encode(-edge)), -edge));
  }
  check_property(5000, [] {
    const auto value = std::bit_cast<TestType>(any_bits<bits_of<TestType>>());
    RC_PRE(std::isfinite(value));
    RC_ASSERT(same_bits(decode<TestType>(encode(value)), value));
  });
}

TEST_CASE("reals are written as other languages expect them") {
  CHECK(encode(std::vector{100.0, 1e9, -0.0, 0.1, 1e300}) == "[100,1000000000,-0.0,0.1,1e+300]");
  CHECK(encode(0.1F) == "0.1");
}

TEST_CASE("a real too small rounds to zero and one too large is refused") {
  CHECK(same_bits(decode<float>("1e-60"), 0.0F));
  CHECK(same_bits(decode<double>("-1e-999"), -0.0));
  CHECK_THAT(decode_error<float>("1e39"), Contains("must be a number from"));
  CHECK_THAT(decode_error<double>("-1e999"), Contains("must be a number from"));
}

TEST_CASE("strings are escaped only where JSON needs it") {
  using namespace std::string_literals;
  CHECK(encode(shop::item{"\"\\/\b\f\n\r\t\0\x1F é😀"s}) ==
        R"({"sku":"\"\\/\b\f\n\r\t\u0000\u001f é😀","price":0})");
  CHECK(decode<shop::item>(R"({"sku":"\u00e9\ud83d\ude00\/","price":0})").sku == "é😀/");

  shop::item large;
  while (large.sku.size() < 100'000)
    large.sku += "line é😀\n\x01";
  CHECK((decode<shop::item>(encode(large)) == large));
}

TEST_CASE("every kind of invalid UTF-8 is refused") {
  const auto* text = GENERATE("\x80", "\xC3", "\xC3(", "\xC0\xAF", "\xE0\x80\xAF", "\xED\xA0\x80",
                              "\xF0\x9F\x98", "\xF4\x90\x80\x80", "\xFF");
  CHECK_THAT(encode_error(shop::item{text}), Contains("sku is not valid UTF-8"));
  CHECK_THAT(encode_error(std::map<std::string, int>{{text, 1}}), Contains("not valid UTF-8"));
}

TEST_CASE("any order round-trips") {
  check_property(200, [] {
    const auto order = any_order();
    RC_ASSERT(decode<shop::order>(encode(order)) == order);
  });
}

TEST_CASE("an order cut short is refused") {
  check_property(200, [] {
    auto payload = encode(any_order());
    payload.resize(any_bits<std::size_t>() % payload.size());
    RC_ASSERT_THROWS_AS(decode<shop::order>(payload), mailroom::error);
  });
}
