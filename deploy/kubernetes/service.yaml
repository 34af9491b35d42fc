apiVersion: v1
kind: Service
metadata:
  name: stepwire
  labels: { app.kubernetes.io/name: stepwire }
spec:
  selector: { app.kubernetes.io/name: stepwire }
  ports:
    - { name: http, port: 8000, targetPort: http }
