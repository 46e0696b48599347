apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: binferry
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: binferry
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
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
              app.kubernetes.io/instance: {{ .Release.Name | quote }}
      containers:
        - name: binferry
          image: {{ .Values.image | quote }}
          envFrom:
            - secretRef:
                name: {{ .Values.secret | quote }}
          env:
            # Without it the pod does not start, where it would keep its state in a folder that goes with it.
            - name: STATE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.secret | quote }}
                  key: STATE_URL
            - name: MONITOR_ADDR
              value: 0.0.0.0:9090
            {{- range $name, $value := .Values.settings }}
            - name: {{ $name | quote }}
              {{- /* Kubernetes would expand $(NAME), and Helm would print a large number with an exponent. */}}
              value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" | quote }}
            {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: binferry
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
