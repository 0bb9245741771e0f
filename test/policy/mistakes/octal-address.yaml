# line 3: anonymous.pools.bots.ranges[0]: "010.0.0.0/8" is not an address
site: https://api.example.com
anonymous: { pools: { bots: { ranges: 010.0.0.0/8, rate: 1/s } } }
