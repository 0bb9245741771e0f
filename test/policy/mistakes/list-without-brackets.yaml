# line 3: hosts: "api.example.com, docs.example.com" is read as one item; write the list in brackets
site: https://api.example.com
hosts: api.example.com, docs.example.com
