apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stepwire
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: stepwire }
