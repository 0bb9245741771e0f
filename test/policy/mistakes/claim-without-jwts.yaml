# line 6: issuers[0].tenant_claim: needs JWTs
site: https://api.example.com
issuers:
  - name: acme
    trust_domain: a.example
    tenant_claim: org
