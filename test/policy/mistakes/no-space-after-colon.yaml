# line 4: routes[0]["cost:5"]: unknown key "cost:5"; put a colon and a space
site: https://api.example.com
routes:
  - { prefix: /a, cost:5 }
