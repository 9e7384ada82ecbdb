#include "shop.hpp"

#include <array>
#include <deque>
#include <filesystem>
#include <forward_list>
#include <limits>
#include <list>
#include <set>
#include <unordered_map>
#include <unordered_set>

using Catch::Contains;
using Catch::StartsWith;
using shop::order;

namespace {

struct empty {};
BOOST_DESCRIBE_STRUCT(empty, (), ())

struct preset {
  std::optional<int> limit = 5;
  std::vector<int> sizes{1, 2};
};
BOOST_DESCRIBE_STRUCT(preset, (), (limit, sizes))

class account {
public:
  explicit account(int balance = 0) : balance_{balance} {}
  int balance() const { return balance_; }

private:
  int balance_;
  BOOST_DESCRIBE_CLASS(account, (), (balance), (), (balance_))
};

struct undescribed {};
enum class unnamed { one };

struct label {
  std::string text;
};
BOOST_DESCRIBE_STRUCT(label, (), (text))

struct outbound {
  int value;
};
BOOST_DESCRIBE_STRUCT(outbound, (), (value))

struct inbound {
  explicit inbound(std::size_t bytes) : size{bytes} {}
  std::size_t size;
};

template <class T>
void check_both_ways(const T& value, const std::string& json) {
  CHECK(encode(value) == json);
  CHECK((decode<T>(json) == value));
}

template <class... Ts>
constexpr bool no_codec = ((!mailroom::encodable<Ts> && !mailroom::decodable<Ts>)&&...);

} // namespace

template <>
struct mailroom::codec<label> {
  static std::string encode(const label& value) { return "label:" + value.text; }
  static label decode(std::string_view payload) { return {std::string{payload.substr(6)}}; }
};

template <>
struct mailroom::codec<outbound> {
  static std::string encode(const outbound& value) { return std::to_string(value.value); }
};

template <>
struct mailroom::codec<inbound> {
  static inbound decode(std::string_view payload) { return inbound{payload.size()}; }
};

static_assert(mailroom::encodable<const order&> && mailroom::decodable<const order&>);
static_assert(mailroom::encodable<outbound> && !mailroom::decodable<outbound>);
static_assert(!mailroom::encodable<inbound> && mailroom::decodable<inbound>);
static_assert(no_codec<undescribed, unnamed, std::vector<undescribed>, std::optional<unnamed>>);
static_assert(no_codec<void, int*, int[2], char, long double, std::filesystem::path>);
static_assert(no_codec<std::map<int, int>, std::multimap<std::string, int>>);
static_assert(no_codec<std::optional<std::optional<int>>>);

TEST_CASE("a described struct is an object with its inherited members first") {
  check_both_ways(order{{7}, shop::status::paid, {{"tea", 2.5}}, {}, {{{"top", {1, 2}}}}},
                  R"({"id":7,"state":"paid","items":[{"sku":"tea","price":2.5}],)"
                  R"("note":null,"shelves":{"top":[1,2]}})");
  check_both_ways(shop::category{{{}, {{{}}}}},
                  R"({"children":[{"children":[]},{"children":[{"children":[]}]}]})");
  CHECK(encode(decode<empty>(R"({"any":1})")) == "{}");
  CHECK(decode<account>(encode(account{12})).balance() == 12);
}

TEST_CASE("scalars, containers and optionals can be whole payloads") {
  check_both_ways(true, "true");
  check_both_ways(shop::status::placed, R"("placed")");
  check_both_ways(std::optional<int>{}, "null");
  check_both_ways(std::vector<bool>{true, false}, "[true,false]");
  check_both_ways(std::vector<std::optional<int>>{1, {}}, "[1,null]");
  check_both_ways(std::deque<int>{2, 1}, "[2,1]");
  check_both_ways(std::list<int>{2, 1}, "[2,1]");
  check_both_ways(std::forward_list<int>{2, 1}, "[2,1]");
  check_both_ways(std::array<int, 2>{2, 1}, "[2,1]");
  check_both_ways(std::set<int>{2, 1}, "[1,2]");
  check_both_ways(std::multiset<int>{1, 1}, "[1,1]");
  check_both_ways(std::unordered_set<std::string>{"a"}, R"(["a"])");
  check_both_ways(std::unordered_map<std::string, bool>{{"a\"", true}}, R"({"a\"":true})");
}

TEST_CASE("fields come in any order and unknown ones are ignored") {
  const auto decoded = decode<order>(R"({"new":{"id":1,"deep":[[],{"a":null},"x",true,1e999]},
      "items":[{"price":1,"colour":"red","sku":"tea"}],"state":"paid","\u0069d":7,"last":false})");
  CHECK(decoded == order{{7}, shop::status::paid, {{"tea", 1}}});
}

TEST_CASE("a member's default does not show through") {
  CHECK(encode(decode<preset>(R"({"sizes":[3]})")) == R"({"limit":null,"sizes":[3]})");
  CHECK(encode(decode<preset>(R"({"limit":null,"sizes":[]})")) == R"({"limit":null,"sizes":[]})");
  CHECK_THAT(decode_error<preset>("{}"), StartsWith("JSON field sizes is missing"));
}

TEST_CASE("the last of duplicate keys wins") {
  CHECK(decode<preset>(R"({"sizes":[1],"sizes":[2]})").sizes == std::vector{2});
  using shelves = std::map<std::string, std::vector<int>>;
  CHECK(decode<shelves>(R"({"a":[1],"a":[2]})") == shelves{{"a", {2}}});
  CHECK_THAT(decode_error<shop::item>(R"({"sku":"a","sku":"b"})"), Contains("price is missing"));
}

TEST_CASE("a decoding error names the field by its whole path") {
  const auto error_in = [](const std::string& fields) {
    return decode_error<order>(R"({"id":1,"state":"paid","items":[],)" + fields + "}");
  };
  CHECK(error_in(R"("items":[{"sku":"a","price":1},{"sku":"b","price":"secret"}])") ==
        "JSON field items[1].price must be a number, not a string");
  CHECK_THAT(error_in(R"("items":[{"sku":"a"}])"),
             StartsWith("JSON field items[0].price is missing"));
  CHECK(error_in(R"("id":null)") == "JSON field id must be an integer, not null");
  CHECK(error_in(R"("items":{})") == "JSON field items must be an array, not an object");
  CHECK(error_in(R"("note":true)") == "JSON field note must be a string, not a boolean");
  CHECK(error_in(R"("state":"lost")") == R"(JSON field state must be one of ["placed", "paid"])");
  CHECK(error_in(R"("state":3)") == R"(JSON field state must be one of ["placed", "paid"])");
  CHECK(error_in(R"("shelves":{"a\nb":[1,2.5]})") ==
        R"(JSON field shelves["a\nb"][1] must be an integer, not a fraction)");
  CHECK(error_in(R"("shelves":{")" + std::string(5000, 'k') + R"(":1})").size() < 120);
  CHECK(decode_error<order>("[]") == "the JSON payload must be an object, not an array");
  CHECK(decode_error<bool>("1") == "the JSON payload must be true or false, not a number");
}

TEST_CASE("a std::array needs exactly its length") {
  const auto* json = GENERATE("[]", "[1]", "[1,2,3]");
  CHECK(decode_error<std::array<int, 2>>(json) == "the JSON payload must be an array of length 2");
}

TEST_CASE("an encoding error names the field by its whole path") {
  using limits = std::numeric_limits<double>;
  CHECK_THAT(encode_error(order{.items = {{"a", 1}, {"b", limits::quiet_NaN()}}}),
             StartsWith("JSON field items[1].price is NaN"));
  CHECK_THAT(encode_error(shop::item{"a", -limits::infinity()}),
             StartsWith("JSON field price is infinite"));
  CHECK_THAT(encode_error(order{.note = "caf\xE9"}),
             StartsWith("JSON field note is not valid UTF-8"));
  CHECK_THAT(encode_error(order{.shelves = {{{"caf\xE9", {}}}}}),
             StartsWith(R"(JSON field shelves["caf\xe9"] is not valid UTF-8)"));
  CHECK_THAT(encode_error(order{.state = shop::status{4}}),
             StartsWith("JSON field state holds a value that its enum does not name"));
}

TEST_CASE("a payload must be exactly one JSON value") {
  const auto* broken = GENERATE(" ", "{", R"({"id":1,})", "{id:1}", R"({"id":01})",
                                R"({"id":1,"ignored":[1 2]})", "{\"id\":1,\"ignored\":\"\xFF\"}",
                                R"({"id":1,"ignored":"\ud800"})", R"({"id":1,"ignored":"\udc00"})");
  CHECK_THAT(decode_error<shop::record>(broken), Contains("not valid JSON"));
}

TEST_CASE("only white space and a byte order mark may surround the value") {
  CHECK(decode<shop::record>("\xEF\xBB\xBF {\r\n\t\"id\": 4\r\n}\r\n").id == 4);
  CHECK_THAT(decode_error<shop::record>(R"({"id":1} {"id":2})"), Contains("goes on after"));
  CHECK_THAT(decode_error<int>("12x"), Contains("goes on after"));
  CHECK_THAT(decode_error<int>({}), Contains("empty"));
}

TEST_CASE("both directions have the same nesting limit") {
  const auto* setting = "mailroom.limits.json-depth";
  shop::category tree;
  for (int levels = 2; levels != 128; levels += 2)
    tree = {{tree}};
  CHECK(decode<shop::category>(encode(tree)) == tree);

  const std::vector deeper{tree};
  std::string payload;
  mailroom::detail::encode_into(payload, deeper, 129);
  CHECK(mailroom::detail::decode<std::vector<shop::category>>(payload, 129) == deeper);
  CHECK_THAT(encode_error(deeper), Contains("128") && Contains(setting));
  CHECK_THAT(decode_error<std::vector<shop::category>>(payload),
             Contains("128") && Contains(setting));
  CHECK_THAT(decode_error<empty>(R"({"ignored":)" + std::string(1'000'000, '[')),
             Contains(setting));
}

TEST_CASE("encode_into appends a whole payload or nothing") {
  std::string out = "kept";
  mailroom::detail::encode_into(out, shop::record{1}, 1);
  CHECK(out == R"(kept{"id":1})");
  const std::vector<std::string> fails_late{std::string(100'000, 'x'), "\xFF"};
  CHECK_THROWS_AS(mailroom::detail::encode_into(out, fails_late, 1), mailroom::usage_error);
  CHECK(out == R"(kept{"id":1})");
}

TEST_CASE("a specialisation wins over a description") {
  std::string out;
  mailroom::detail::encode_into(out, label{"red"}, 1);
  CHECK(out == "label:red");
  CHECK(mailroom::detail::decode<label>(out, 1).text == "red");
  mailroom::detail::encode_into(out, outbound{5}, 1);
  CHECK(out == "label:red5");
  CHECK(mailroom::detail::decode<inbound>("abc", 1).size == 3);
}
