package shop;

import java.util.List;

record Order(long id, String customer, List<String> items) {
  static Order of(long id, String customer) {
    return new Order(id, customer, List.of("tea", "crème \"brûlée\""));
  }
}
