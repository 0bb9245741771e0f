# line 7: offers.docs.scope[0].tools: restricts nothing
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example }]
offers:
  docs:
    issuers: acme
    scope: { path: /mcp, tools: search }
