# line 8: offers.docs.subjects: has curly quotes
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    subjects: “bot”
