# line 6: issuers[0].keys: must be an https URL, unless it is on loopback
site: https://api.example.com
issuers:
  - name: acme
    issuer: https://a.example
    keys: http://a.example/keys
