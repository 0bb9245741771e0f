# if it belongs to a list, write the list in brackets
site: https://api.example.com
routes:
  - { prefix: /orders, methods: POST, PATCH, cost: 2 }
