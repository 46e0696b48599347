---
# Source: binferry/templates/poller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "binferry"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: binferry
      app.kubernetes.io/instance: "binferry"

---
# Source: binferry/templates/poller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "binferry"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: binferry
      app.kubernetes.io/instance: "binferry"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: binferry
        app.kubernetes.io/instance: "binferry"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/instance: "binferry"
      containers:
        - name: binferry
          image: "binferry:latest"
          envFrom:
            - secretRef:
                name: "binferry"
          env:
            # Without it the pod does not start, where it would keep its state in a folder that goes with it.
            - name: STATE_URL
              valueFrom:
                secretKeyRef:
                  name: "binferry"
                  key: STATE_URL
            - name: MONITOR_ADDR
              value: 0.0.0.0:9090
          ports:
            - name: monitor
              containerPort: 9090
          livenessProbe:
            httpGet:
              path: /livez
              port: monitor
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: monitor
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: spool
              mountPath: /tmp
      volumes:
        # Nothing in it has to last.
        - name: spool
          emptyDir: {}
