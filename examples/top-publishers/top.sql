SELECT actor.login, count(*) AS events
FROM input
GROUP BY actor.login
ORDER BY events DESC, actor.login
LIMIT 5
