# A row every 2 ms is one a second from each of 500 sensors.
event_interval: 2
field:
  - n=sequence
  - east=float64range:-0.001,0.001
  - north=float64range:-0.001,0.001
  - status=weighted:[ok,failed],[9,1]
# The sensors' homes are a grid over the Netherlands.
sql: |
  SELECT 4 + n % 25 * 0.1 + east AS long,
         51 + n % 500 // 25 * 0.1 + north AS lat,
         status,
         n % 500 AS id
  FROM input
