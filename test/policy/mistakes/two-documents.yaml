# line 3: a policy is one YAML document
site: https://api.example.com
---
site: https://api.example.com
