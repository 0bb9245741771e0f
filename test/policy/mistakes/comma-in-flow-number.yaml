# line 8: offers.docs.budget.000: a comma inside { } ends the number
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    budget: { requests: 10,000 }
