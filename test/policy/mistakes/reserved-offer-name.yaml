# line 5: offers.__proto__: is a reserved name
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  __proto__:
    issuers: acme
    scope: { prefix: /docs }
