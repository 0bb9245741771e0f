# The policy that `admitd dev` runs when it is given none. Edit the copy that it names, and it reloads.
site: https://api.example.com

issuers:
  - name: sample
    issuer: https://id.example.com
    keys: ./issuer.jwks.json
    task_claim: task_id

routes:
  - { prefix: /status, access: public }
  - { prefix: /docs/export, cost: 10 }
  - { prefix: /orders, methods: [POST], idempotency: required }

offers:
  docs:
    issuers: [sample]
    purpose: Read the documentation
    scope: [{ methods: [GET, HEAD], prefix: /docs }]
    budget: { in_flight: 2, requests: 1000, rate: 50/s }
    ttl: 1h
  orders:
    issuers: [sample]
    purpose: Place orders
    scope: [{ methods: [GET], prefix: /orders }, { methods: [POST], path: /orders }]
    budget: { in_flight: 2, requests: 200, mutations: 10 }
    ttl: 15m
    approval: auto
  refunds:
    issuers: [sample]
    purpose: Refund orders
    scope: [{ methods: [POST], path: /orders/*/refund }]
    budget: { in_flight: 1, requests: 20, mutations: 3 }
    ttl: 15m
    approval: human
