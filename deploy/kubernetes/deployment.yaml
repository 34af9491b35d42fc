apiVersion: apps/v1
kind: Deployment
metadata:
  name: stepwire
spec:
  replicas: 3
  # One pod at a time, with a pause: its viewers all resume on the others.
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: stepwire }
  template:
    metadata:
      labels: { app.kubernetes.io/name: stepwire }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # Else the Service named stepwire sets STEPWIRE_PORT=tcp://..., and the pod cannot start.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The pause of preStop, and then time to end the streams and drain the outbox.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: stepwire }
      containers:
        - name: stepwire
          image: stepwire
          args: [serve, --config, /etc/stepwire/stepwire.toml]
          env:
            # Required: without them each pod would start a Redis and a turn log of its own.
            - name: STEPWIRE_REDIS_URL
              valueFrom:
                secretKeyRef: { name: stepwire, key: redis-url }
            - name: STEPWIRE_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: stepwire, key: database-url }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: restarting a pod does nothing for a Redis that is away.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # SIGTERM closes the port at once, so it must wait until no proxy sends here.
            preStop:
              exec:
                command: [sleep, "10"]
          resources:
            # One worker uses one core. No CPU limit: throttling would stall every stream.
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/stepwire, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          secret:
            secretName: stepwire
            items: [{ key: stepwire.toml, path: stepwire.toml }]
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
