# First: kubectl create secret generic shipping \
#          --from-literal=broker-url=redis://... --from-literal=token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shipping
spec:
  replicas: 3
  selector:
    matchLabels: {app: shipping}
  template:
    metadata:
      labels: {app: shipping}
    spec:
      # Longer than the preStop wait, MAILROOM_SHUTDOWN_TIMEOUT and the last sends together.
      terminationGracePeriodSeconds: 50
      # A Service named mailroom would otherwise add variables that look like settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10000}
      containers:
        - name: shipping
          image: example.com/shipping:1
          command: [mailroom, run, /etc/mailroom/topology.yaml]
          env:
            - {name: MAILROOM_APPLICATION_NAME, value: shipping}
            - {name: MAILROOM_HTTP_ADDRESS, value: "0.0.0.0:8780"}
            - {name: MAILROOM_SHUTDOWN_TIMEOUT, value: 25s}
            - {name: MAILROOM_CLUSTER_REPLICAS, value: "3"}
            - {name: MAILROOM_LOG_FORMAT, value: json}
            - name: MAILROOM_MESSAGING_URL
              valueFrom:
                secretKeyRef: {name: shipping, key: broker-url}
            - name: MAILROOM_HTTP_TOKEN
              valueFrom:
                secretKeyRef: {name: shipping, key: token}
          ports:
            - {name: http, containerPort: 8780}
          startupProbe:
            httpGet: {path: /health/liveness, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /health/liveness, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /health/readiness, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # Lets the Service stop routing here first, for a topology with http components.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: shipping
spec:
  selector: {app: shipping}
  # A replay and the console's charts live in the replica that was asked.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8780, targetPort: http}
