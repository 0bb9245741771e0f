- namespace: bench
  max_value: 1000000000
  seconds: 86400
  conditions: []
  variables: ["descriptors[0].contract"]
