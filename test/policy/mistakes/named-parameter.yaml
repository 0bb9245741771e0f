# line 4: routes[0].path: "/orders/:id" names a parameter: write *
site: https://api.example.com
routes:
  - { path: /orders/:id, cost: 2 }
