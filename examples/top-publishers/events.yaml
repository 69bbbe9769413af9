field:
  - n=sequence
  - type=weighted:[PushEvent,PullRequestEvent,IssuesEvent,WatchEvent],[6,2,1,1]
  - login=lotrcharacter
  - repo={noun}/{verb}
