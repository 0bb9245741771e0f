# Every section of the policy file.
site: https://api.example.com
hosts: [api.example.com, docs.example.com]
mode: enforce
cors: [https://app.example.com]

issuers:
  - name: acme
    issuer: https://id.acme.example
    task_claim: task_id
    tenant_claim: /org/id
  - name: cluster
    kind: kubernetes
  - name: mesh
    kind: spiffe
    trust_domain: mesh.example
  - name: shoppers
    issuer: https://login.example.com
    keys: https://login.example.com/keys

idempotency:
  retention: 48h

routes:
  - { prefix: /status, access: public }
  - { prefix: /assets, access: bypass }
  - { prefix: /catalogue, access: shared }
  - { prefix: /beta, mode: shadow }
  - { prefix: /search, methods: [POST], class: read }
  - { prefix: /docs/export, cost: 10 }
  - { prefix: /orders, methods: [POST, PATCH], idempotency: required }
  - { path: /orders/*/refund, cost: 20 }
  - prefix: /checkout
    access: public
    idempotency:
      mode: required
      key_format: uuid
      max_request: 64KiB
      free_on: [503]
    caller: { claim: sub, issuer: shoppers }
  - path: /mcp
    mcp:
      read_tools: [search]
      tool_costs: { render: 25 }

offers:
  docs:
    issuers: [acme, cluster, mesh]
    purpose: Read the café's manual
    scope: [{ methods: [GET, HEAD], prefix: /docs }]
    budget: { in_flight: 8, requests: 5000, rate: 50/s }
    ttl: 1h
  orders:
    issuers: [acme]
    subjects: ["buyer-*"]
    claims: { /org/plan: [gold, silver], verified: true }
    scope:
      - { methods: [GET], prefix: /orders }
      - { methods: [POST], path: /orders }
      - { path: /mcp, tools: [search, render] }
    budget:
      in_flight: 2
      requests: 20000
      mutations: 10
    ttl: 15m
    max_lifetime: 6h
    approval_timeout: 30m
    binding: required
    revoke_after: { refusals: 100, within: 10s }

anonymous:
  per_address: 120/min
  total: 100/s
  trusted_proxies: 1
  pools:
    crawler: { ranges: [192.0.2.0/24, "2001:db8::/32"], rate: 20/s }

limits:
  workload: { in_flight: 64 }
  tenant: { in_flight: 1024, contracts: 10000, requests: 10000000/d, stored: 2GiB }
