# line 4: routes[0].methods[0]: "PSOT" is not an HTTP method; did you mean "POST"?
site: https://api.example.com
routes:
  - { prefix: /a, methods: [PSOT], cost: 2 }
