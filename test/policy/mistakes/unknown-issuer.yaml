# line 6: offers.docs.issuers[0]: no issuer is named "acne"; did you mean "acme"?
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acne
    scope: { prefix: /docs }
