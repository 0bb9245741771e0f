apiVersion: networking.istio.io/v1
kind: Gateway
metadata:
  name: admitd
spec:
  selector: { admitd/gateway: istio }
  servers:
    - port: { number: 8080, name: http, protocol: HTTP }
      hosts: ["./*"]
    # Where the relay sends keyed writes back, to be decided.
    - port: { number: 9005, name: relay-return, protocol: HTTP }
      hosts: ["./*"]
---
# Yours. Every route on this gateway is enforced.
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: origin
spec:
  gateways: [admitd]
  hosts: ["*"]
  http:
    - route:
        - destination: { host: origin, port: { number: 80 } }
      # Istio retries by default, and after a second attempt nothing proves that a keyed write did not run.
      retries: { attempts: 0 }
