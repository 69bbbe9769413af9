CREATE MACRO haversine_km(lat1, long1, lat2, long2) AS 2 * 6372.8 * asin(sqrt(
  sin(radians(lat2 - lat1) / 2) ** 2 + cos(radians(lat1)) * cos(radians(lat2)) * sin(radians(long2 - long1) / 2) ** 2));

WITH steps AS (
  SELECT id, haversine_km(lag(lat) OVER trail, lag(long) OVER trail, lat, long) AS km
  FROM input
  WHERE status = 'ok'
  WINDOW trail AS (PARTITION BY id ORDER BY _timestamp, _partition, _offset)
)
-- With --to, the column _value is the record.
SELECT id, coalesce(sum(km), 0) AS distance, format('[{},{}]', id, distance) AS _value
FROM steps
GROUP BY id
ORDER BY id
