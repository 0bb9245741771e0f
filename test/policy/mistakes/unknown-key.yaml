# line 8: offers.docs.budget.inflight: unknown key "inflight"; did you mean "in_flight"?
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    budget: { inflight: 4 }
