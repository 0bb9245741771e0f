# One counter a request, which is the least that this service can be asked to keep.
domain: bench
descriptors:
  - key: contract
    rate_limit: { unit: day, requests_per_unit: 1000000000 }
