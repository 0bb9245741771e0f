# line 4: indent with spaces
site: https://api.example.com
limits:
	workload: {}
