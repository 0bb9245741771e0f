# line 5: routes[1].access: lies inside the bypass route on line 4
site: https://api.example.com
routes:
  - { prefix: /static, access: bypass }
  - { prefix: /*/private, access: contract }
