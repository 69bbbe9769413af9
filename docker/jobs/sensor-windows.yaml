# Each sensor's mean position over ten seconds, from the reports that did not fail.
from: kafka://${KAFKA_BROKERS}/sensors
schema: sensor string, lat double, long double, ok boolean
database: iot
table: sensor_positions
window: 10s
sql: >-
  SELECT sensor, count(*) AS reports, avg(lat) AS lat, avg(long) AS long
  FROM input WHERE ok GROUP BY sensor
