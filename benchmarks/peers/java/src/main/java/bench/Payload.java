package bench;

import java.nio.charset.StandardCharsets;

/** The 200 bytes of JSON that every driver sends. */
final class Payload {
  // Ids start here so that all have ten digits, and all payloads one size.
  private static final int FIRST_ID = 1_000_000_000;
  private static final int ID_START = "{\"id\":".length();
  private static final int ID_END = ID_START + 10;
  private static final byte[] FIRST =
      ("{\"id\":" + FIRST_ID + ",\"note\":\"" + "x".repeat(173) + "\"}")
          .getBytes(StandardCharsets.UTF_8);

  private Payload() {}

  static byte[] of(int number) {
    var payload = FIRST.clone();
    for (int at = ID_END - 1, rest = number; rest > 0; at--, rest /= 10) {
      payload[at] = (byte) ('0' + rest % 10);
    }
    return payload;
  }

  /** Undoes of() without the cost of parsing JSON. */
  static int numberOf(byte[] payload) {
    int id = 0;
    for (int at = ID_START; at < ID_END; at++) {
      id = id * 10 + payload[at] - '0';
    }
    return id - FIRST_ID;
  }
}
