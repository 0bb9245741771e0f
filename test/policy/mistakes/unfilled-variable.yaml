# line 5: issuers[0].issuer: names a variable
site: https://api.example.com
issuers:
  - name: acme
    issuer: https://${TENANT}.example
