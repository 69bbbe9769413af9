import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/**
 * Runs the jobs that appear in the current folder as 0.job, 1.job and so on, in one JVM. It marks
 * each with N.started once it is planned, and with N.done or N.failed at its end.
 */
final class Jobs {
  interface Engine {
    /** Plans a job, given as the parts of its file, and returns what waits for its end. */
    AutoCloseable start(List<String> parts) throws Exception;
  }

  static void serve(Engine engine) throws Exception {
    for (int n = 0; ; n++) {
      Path job = Path.of(n + ".job");
      while (!Files.exists(job)) {
        Thread.sleep(10);
      }
      try {
        try (AutoCloseable running = engine.start(List.of(Files.readString(job).split("\0")))) {
          Files.createFile(Path.of(n + ".started"));
        }
        Files.createFile(Path.of(n + ".done"));
      } catch (Exception | LinkageError failure) {
        StringWriter trace = new StringWriter();
        failure.printStackTrace(new PrintWriter(trace));
        Files.move(Files.writeString(Path.of("trace"), trace.toString()), Path.of(n + ".failed"));
      }
    }
  }
}
