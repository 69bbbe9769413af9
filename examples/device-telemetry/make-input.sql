COPY (
  SELECT 1594512000 + n AS ts,
         ['b8:27:eb:bf:9d:51', '00:0f:00:70:91:0a', '1c:bf:ce:15:ec:4d'][n % 3 + 1] AS device,
         round(random() / 100, 5) AS co,
         round(40 + random() * 40, 1) AS humidity,
         random() < 0.3 AS light,
         round(random() / 100, 5) AS lpg,
         random() < 0.01 AS motion,
         round(random() / 40, 5) AS smoke,
         round(5 + random() * 25, 1) AS temp
  FROM range(10000) AS readings(n)
) TO 'telemetry' (FORMAT csv, HEADER false, ROW_GROUP_SIZE 4096, ROW_GROUPS_PER_FILE 1, OVERWRITE_OR_IGNORE)
