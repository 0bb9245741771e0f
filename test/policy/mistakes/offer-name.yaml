# line 5: offers["my docs"]: "my docs" is not a name
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  my docs:
    issuers: acme
    scope: { prefix: /docs }
