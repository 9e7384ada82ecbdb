mailroom_add_program(orders orders/orders.cpp)
target_link_libraries(orders PRIVATE mailroom::core mailroom::backends)
