# line 5: routes[1].cost: differs from the route on line 4
site: https://api.example.com
routes:
  - { prefix: /a, cost: 2 }
  - { prefix: /A/, cost: 3 }
