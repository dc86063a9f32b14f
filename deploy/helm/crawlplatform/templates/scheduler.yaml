{{- $name := printf "%s-scheduler" (include "crawlplatform.name" .) }}
{{- $labels := include "crawlplatform.labels" (list . "scheduler") }}
{{- $env := deepCopy .Values.scheduler.env }}
{{- if .Values.ingress.enabled }}
{{- /* Trust X-Forwarded-Proto from the ingress controller, whose pods have no fixed address. */}}
{{- $env = merge $env (dict "FORWARDED_ALLOW_IPS" "*") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int .Values.scheduler.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ toJson .Values.scheduler.podAnnotations }}
    spec:
      {{- include "crawlplatform.pod" (list . .Values.scheduler) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      containers:
        - name: scheduler
          {{- include "crawlplatform.container" . | nindent 10 }}
          args: [crawlctl, serve, --dir, /data, --host, 0.0.0.0, --port, "6800"]
          envFrom:
            - secretRef: { name: {{ quote .Values.existingSecret }} }
          env:
            - name: CRAWL_URL
              value: {{ include "crawlplatform.publicUrl" . | quote }}
            # These are named one by one so that a missing key stops the pod. Otherwise each replica
            # would make a database or a key of its own.
            {{- range list "DATABASE_URL" "REDIS_URL" "ARCHIVE_URL" "SECRET_KEY" "TOKEN" "NODE_TOKEN" "READ_TOKEN" }}
            {{- $key := printf "CRAWL_%s" . }}
            {{- include "crawlplatform.secretVariable" (list $ $key $key) | nindent 12 }}
            {{- end }}
            {{- include "crawlplatform.plainVariables" $env | indent 12 }}
          ports:
            - { name: http, containerPort: 6800 }
          # A scheduler waits for its database and migrates it before it answers.
          startupProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: { path: /livez, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Keep serving until the Service has stopped sending calls here.
            preStop:
              exec: { command: [sleep, "5"] }
          resources: {{ toJson .Values.scheduler.resources }}
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - { name: data, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: http, port: 6800, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  # While the database is down no replica is ready, and that must not block a machine's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $labels | nindent 6 }}
