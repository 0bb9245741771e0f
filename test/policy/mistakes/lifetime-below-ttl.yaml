# line 9: offers.docs.max_lifetime: is shorter than the ttl of 2h
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    ttl: 2h
    max_lifetime: 1h
