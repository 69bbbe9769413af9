-- Five events a second, up to three seconds out of order.
SELECT n::VARCHAR AS id, type, {login: login} AS actor, {name: repo} AS repo,
       TIMESTAMPTZ '2025-01-01' + to_seconds(n // 5 - n % 4) AS created_at
FROM input
