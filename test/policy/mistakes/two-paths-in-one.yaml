# line 4: routes[0].prefix: "/a, /b" is several paths
site: https://api.example.com
routes:
  - prefix: /a, /b
