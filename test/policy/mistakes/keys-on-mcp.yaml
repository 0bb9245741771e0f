# line 4: routes[0].mcp: an MCP route takes no Idempotency-Key
site: https://api.example.com
routes:
  - { path: /mcp, mcp: true, idempotency: required }
