package shop;

record Quote(long order, double price, String by) {}
