{{- range $poolName, $overrides := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.poolDefaults) $overrides }}
{{- $name := printf "%s-node-%s" (include "crawlplatform.name" $) $poolName }}
{{- $labels := printf "%s\ncrawlplatform/pool: %q" (include "crawlplatform.labels" (list $ "node")) $poolName }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- /* With autoscaling, a number here would undo KEDA's choice at each upgrade. */}}
  {{- if not $pool.autoscaling.enabled }}
  replicas: {{ int $pool.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ toJson $pool.podAnnotations }}
    spec:
      {{- include "crawlplatform.pod" (list $ $pool) | nindent 6 }}
      # After the drain, the node needs time to stop the remaining attempts and report them.
      terminationGracePeriodSeconds: {{ add $pool.drainSeconds 30 }}
      containers:
        - name: node
          {{- include "crawlplatform.container" $ | nindent 10 }}
          args:
            - crawlctl
            - node
            - --ephemeral
            # The folder outlives a crash of the container, which comes back as the same node.
            - --dir=/data
            - --host=0.0.0.0
            - --port=6801
            - --public-url=http://$(POD_IP):6801
            - --slots={{ int $pool.slots }}
            - --drain-timeout={{ int $pool.drainSeconds }}s
            {{- range $pool.labels }}
            - {{ printf "--label=%s" . | quote }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: CRAWL_URL
              value: {{ include "crawlplatform.serviceUrl" $ }}
            {{- include "crawlplatform.secretVariable" (list $ "CRAWL_TOKEN" "CRAWL_NODE_TOKEN") | nindent 12 }}
            {{- include "crawlplatform.plainVariables" $pool.env | indent 12 }}
          ports:
            - { name: http, containerPort: 6801 }
          startupProbe:
            tcpSocket: { port: http }
            periodSeconds: 2
            failureThreshold: 150
          # Without a token the node answers 401, which httpGet would count as a failure.
          livenessProbe:
            exec: { command: [curl, -sS, --noproxy, "*", -o, /dev/null, "http://127.0.0.1:6801/"] }
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 5
          resources: {{ toJson $pool.resources }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - { name: data, emptyDir: {} }
        # Chromium needs more shared memory than a container gets by default.
        - { name: shm, emptyDir: { medium: Memory, sizeLimit: 1Gi } }
{{- with $pool.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "the pool %s has a minReplicas above its maxReplicas" $poolName) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  secretTargetRef:
    - { parameter: token, name: {{ quote $.Values.existingSecret }}, key: CRAWL_READ_TOKEN }
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  scaleTargetRef: { name: {{ $name }} }
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  {{- /* KEDA scales between zero and one. Above that, its HorizontalPodAutoscaler does. */}}
  {{- if eq (int .minReplicas) 0 }}
  pollingInterval: 10
  cooldownPeriod: {{ int .cooldownSeconds }}
  {{- end }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: { stabilizationWindowSeconds: {{ int .cooldownSeconds }} }
  triggers:
    # The number of replicas is slots_wanted divided by a node's slots, rounded up.
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: {{ include "crawlplatform.serviceUrl" $ }}/api/capacity?pool={{ join "," $pool.labels | urlquery }}
        valueLocation: slots_wanted
        targetValue: {{ int $pool.slots | quote }}
        authMode: bearer
      authenticationRef: { name: {{ $name }} }
{{- end }}
{{- end }}
{{- end }}
