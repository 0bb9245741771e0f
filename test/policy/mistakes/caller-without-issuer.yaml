# line 4: routes[0].caller: needs `issuer`
site: https://api.example.com
routes:
  - { prefix: /a, caller: { claim: sub } }
