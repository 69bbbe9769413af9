import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.Random;
import net.datafaker.Faker;
import net.datafaker.providers.entertainment.LordOfTheRings;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.types.Row;

/** A row of character_sightings from Datafaker. Row N depends only on N, so it can be checked. */
@DataTypeHint("ROW<who STRING NOT NULL, place STRING NOT NULL, seen TIMESTAMP_LTZ(6) NOT NULL>")
public class Sightings extends TableFunction<Row> {
  private static final long SINCE = Instant.parse("1526-01-01T00:00:00Z").getEpochSecond();
  private static final long UNTIL = Instant.parse("2026-01-01T00:00:00Z").getEpochSecond();

  private transient Random random;
  private transient LordOfTheRings names;

  @Override
  public void open(FunctionContext context) {
    random = new Random();
    names = new Faker(random).lordOfTheRings();
  }

  public void eval(Long number) {
    collect(row(number));
  }

  private Row row(long number) {
    random.setSeed(number * 0x9E3779B97F4A7C15L);
    Instant seen = Instant.ofEpochSecond(random.nextLong(SINCE, UNTIL));
    return Row.of(names.character(), names.location(), seen);
  }

  /** Arguments: ROWS FILE. Writes the rows as tab-separated text, without Flink. */
  public static void main(String[] args) throws Exception {
    Sightings sightings = new Sightings();
    sightings.open(null);
    try (PrintWriter out = new PrintWriter(args[1], StandardCharsets.UTF_8)) {
      for (long number = 0; number < Long.parseLong(args[0]); number++) {
        Row row = sightings.row(number);
        out.println(row.getField(0) + "\t" + row.getField(1) + "\t" + row.getField(2));
      }
    }
  }
}
