# line 6: issuers[1].name: is also the name of the issuer on line 4
site: https://api.example.com
issuers:
  - name: acme
    issuer: https://a.example
  - { name: acme, issuer: https://b.example }
