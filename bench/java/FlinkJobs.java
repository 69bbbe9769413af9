import java.util.List;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/**
 * Runs Flink SQL on a cluster within this JVM. A job is its KEY=VALUE settings, a row count for the
 * view `numbers`, and statements, of which the last is an INSERT.
 */
public class FlinkJobs {
  public static void main(String[] args) throws Exception {
    Jobs.serve(FlinkJobs::start);
  }

  private static AutoCloseable start(List<String> parts) {
    Configuration settings = new Configuration();
    parts.get(0).lines().map(l -> l.split("=", 2)).forEach(p -> settings.setString(p[0], p[1]));
    var streams = StreamExecutionEnvironment.getExecutionEnvironment(settings);
    var tables = StreamTableEnvironment.create(streams);
    long numbers = Long.parseLong(parts.get(1));
    if (numbers > 0) {
      // SQL's own datagen sequence would keep every number in its state.
      tables.createTemporaryView("numbers", streams.fromSequence(0, numbers - 1));
    }
    parts.subList(2, parts.size() - 1).forEach(tables::executeSql);
    TableResult insert = tables.executeSql(parts.get(parts.size() - 1));
    return insert.getJobClient().orElseThrow().getJobExecutionResult()::get;
  }
}
