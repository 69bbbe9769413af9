import java.io.IOException;
import java.util.Date;
import java.util.Map;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.storage.Converter;

/**
 * Stands in for Confluent's AvroConverter, which is not on Maven Central, and does less: it reads
 * flat records of the one schema in its settings, and asks no registry.
 */
public class FlatAvroConverter implements Converter {
  private static final int HEADER = 5;

  private GenericDatumReader<GenericRecord> reader;
  private Schema schema;
  private BinaryDecoder decoder;
  private GenericRecord record;

  @Override
  public void configure(Map<String, ?> settings, boolean isKey) {
    var avro = new org.apache.avro.Schema.Parser().parse((String) settings.get("schema"));
    SchemaBuilder struct = SchemaBuilder.struct();
    avro.getFields().forEach(field -> struct.field(field.name(), type(field.schema())));
    schema = struct.build();
    reader = new GenericDatumReader<>(avro);
  }

  private static Schema type(org.apache.avro.Schema avro) {
    return switch (avro.getType()) {
      case UNION -> type(avro.getTypes().get(1));
      case LONG -> avro.getLogicalType() == null ? Schema.OPTIONAL_INT64_SCHEMA : Timestamp.SCHEMA;
      case DOUBLE -> Schema.OPTIONAL_FLOAT64_SCHEMA;
      case BOOLEAN -> Schema.OPTIONAL_BOOLEAN_SCHEMA;
      case STRING -> Schema.OPTIONAL_STRING_SCHEMA;
      default -> throw new DataException("no conversion for " + avro);
    };
  }

  @Override
  public SchemaAndValue toConnectData(String topic, byte[] message) {
    decoder = DecoderFactory.get().binaryDecoder(message, HEADER, message.length - HEADER, decoder);
    try {
      record = reader.read(record, decoder);
    } catch (IOException failure) {
      throw new DataException(failure);
    }
    Struct struct = new Struct(schema);
    for (Field field : schema.fields()) {
      Object value = record.get(field.index());
      if (value instanceof CharSequence) {
        value = value.toString();
      } else if (field.schema() == Timestamp.SCHEMA) {
        value = new Date((Long) value);
      }
      struct.put(field, value);
    }
    return new SchemaAndValue(schema, struct);
  }

  @Override
  public byte[] fromConnectData(String topic, Schema schema, Object value) {
    throw new DataException("this converter only reads");
  }
}
