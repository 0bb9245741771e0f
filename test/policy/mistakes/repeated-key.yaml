# line 9: offers.docs.ttl: is given twice; the first is on line 8
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    ttl: 1h
    ttl: 2h
