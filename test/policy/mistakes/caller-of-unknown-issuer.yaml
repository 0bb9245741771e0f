# line 6: routes[0].idempotency.caller.issuer: no issuer is named "shop"
site: https://api.example.com
routes:
  - prefix: /a
    idempotency:
      caller: { claim: sub, issuer: shop }
