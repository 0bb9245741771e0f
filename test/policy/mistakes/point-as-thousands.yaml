# line 8: offers.docs.budget.requests: "5.000" is ambiguous: write 5000
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    budget: { requests: 5.000 }
