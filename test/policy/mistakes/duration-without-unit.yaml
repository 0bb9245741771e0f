# line 8: offers.docs.ttl: "3600" has no unit: write 3600s
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    ttl: 3600
