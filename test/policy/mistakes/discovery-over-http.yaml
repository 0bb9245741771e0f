# line 5: issuers[0].issuer: must be an https URL
site: https://api.example.com
issuers:
  - name: acme
    issuer: http://a.example
