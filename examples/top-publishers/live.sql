SELECT 'live-' || n AS id, type, {login: login} AS actor, {name: repo} AS repo,
       date_trunc('second', now()) AS created_at
FROM input
