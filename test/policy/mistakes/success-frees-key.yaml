# line 4: routes[0].free_on[0]: "200" is not a whole number of 400 or more
site: https://api.example.com
routes:
  - { prefix: /a, free_on: 200 }
