# line 4: routes[0].retention: is also given under `idempotency`
site: https://api.example.com
routes:
  - { prefix: /a, retention: 1h, idempotency: { retention: 2h } }
