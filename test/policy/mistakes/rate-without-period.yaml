# line 8: offers.docs.budget.rate: "50" is not a count and a period
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    budget: { rate: 50 }
