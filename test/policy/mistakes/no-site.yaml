# line 2: site: is required
mode: enforce
