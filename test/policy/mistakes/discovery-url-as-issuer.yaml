# line 4: issuers[0].issuer: must be the `iss` of its JWTs: leave out /.well-known/openid-configuration
site: https://api.example.com
issuers:
  - { name: acme, issuer: https://id.acme.example/.well-known/openid-configuration }
