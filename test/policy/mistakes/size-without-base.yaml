# line 3: limits.tenant.stored: "8M" is ambiguous: write 8MiB or 8MB
site: https://api.example.com
limits: { tenant: { stored: 8M } }
