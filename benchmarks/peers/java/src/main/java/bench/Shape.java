package bench;

/** What a peer may tune itself for: one message under way, or keys and a slow handler. */
record Shape(boolean oneAtATime, boolean slowKeyed) {
  static final int KEYS = 1000;
}
