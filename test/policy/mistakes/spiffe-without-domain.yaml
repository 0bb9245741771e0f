# line 4: issuers[0].trust_domain: is required
site: https://api.example.com
issuers:
  - name: acme
    kind: spiffe
