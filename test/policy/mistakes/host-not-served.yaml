# line 4: routes[0].host: "doc.example.com" is not in `hosts`; did you mean "docs.example.com"?
site: https://api.example.com
routes:
  - { prefix: /a, host: doc.example.com, cost: 2 }
hosts: docs.example.com
