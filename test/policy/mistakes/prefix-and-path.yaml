# line 4: routes[0]: needs exactly one of `prefix` and `path`
site: https://api.example.com
routes:
  - { prefix: /a, path: /a, cost: 2 }
