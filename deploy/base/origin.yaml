# Where admitted requests go: your pods in this namespace that have this label and a port named http.
apiVersion: v1
kind: Service
metadata:
  name: origin
spec:
  selector: { admitd/origin: "true" }
  ports:
    - { name: http, port: 80, targetPort: http }
