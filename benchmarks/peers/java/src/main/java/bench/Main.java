package bench;

import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;

/** Usage: PEER STEP URL COUNT [VARIANT]. Runs a step of benchmarks/README.md. */
public final class Main {
  // After only one, the compiler still takes up to half of the CPU.
  private static final int WARM_UPS = 2;
  // For a step that by itself has too few messages to get anything compiled.
  private static final int SINGLE_SENDS = 2_000;

  private Main() {}

  public static void main(String[] args) {
    // The clients' threads would keep the process alive.
    try {
      System.out.println(run(args));
      System.exit(0);
    } catch (Exception failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }

  private static String run(String[] args) throws Exception {
    Steps.expect(args.length == 4 || args.length == 5, "usage: PEER STEP URL COUNT [VARIANT]");
    boolean slow = args.length == 5;
    Steps.expect(!slow || args[4].equals("slow-keyed"), "unknown variant");
    var step = args[1];
    var url = URI.create(args[2]);
    int count = Integer.parseInt(args[3]);
    var shape = new Shape(step.equals("latency"), slow);

    var queue = open(args[0], url, "bench", shape);
    for (int round = 0; round < WARM_UPS && !step.equals("fill"); round++) {
      warmUp(new Steps(open(args[0], url, "warm-up-" + round, shape), false), step, count);
    }
    var steps = new Steps(queue, slow);
    var measured = switch (step) {
      case "fill", "send-bulk" -> steps.sendBulk(count);
      case "drain" -> steps.drain(count);
      case "latency" -> steps.latency(count, Steps.PACE);
      default -> throw new IllegalArgumentException("unknown step " + step);
    };
    return "{\"messages\":%s,%s,\"peak_rss_bytes\":%s,\"version\":\"%s, Java %s\"}"
        .formatted(count, measured, peakRss(), queue.version(), System.getProperty("java.version"));
  }

  private static Queue open(String peer, URI url, String destination, Shape shape)
      throws Exception {
    return switch (peer) {
      case "spring-amqp" -> new SpringAmqp(url, destination, shape);
      case "spring-kafka" -> new SpringKafka(url, destination, shape);
      default -> throw new IllegalArgumentException("unknown peer " + peer);
    };
  }

  /** Does the step's work beforehand, on another destination, for the compiler's sake. */
  private static void warmUp(Steps steps, String step, int count) throws Exception {
    if (step.equals("latency")) {
      steps.latency(SINGLE_SENDS, 0);
      return;
    }
    steps.sendBulk(count);
    if (step.equals("drain")) {
      steps.drain(count);
    }
  }

  // Not ru_maxrss, which a process inherits across exec.
  private static long peakRss() throws Exception {
    var status = Files.readString(Path.of("/proc/self/status"));
    var found = Pattern.compile("VmHWM:\\s*(\\d+)").matcher(status).results().findFirst();
    return Long.parseLong(found.orElseThrow().group(1)) * 1024;
  }
}
