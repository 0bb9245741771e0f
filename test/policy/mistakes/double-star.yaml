# line 4: routes[0].path: "/docs/**" has a * that is not a whole segment: use `prefix`
site: https://api.example.com
routes:
  - { path: /docs/**, cost: 2 }
