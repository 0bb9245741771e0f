# line 8: offers.docs.subjects[0]: no anchor "-bot" comes before; quote a value that starts with *
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    subjects: [*-bot]
