# line 2: site: "https://api.example.com/v1" must be an origin alone: write https://api.example.com
site: https://api.example.com/v1
