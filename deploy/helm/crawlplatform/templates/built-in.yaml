{{- define "crawlplatform.builtInPod" -}}
{{ include "crawlplatform.pod" (list . .Values.scheduler) }}
restartPolicy: OnFailure
containers:
  - name: deploy
    {{- include "crawlplatform.container" . | nindent 4 }}
    args: [crawlctl, deploy, --built-in]
    env:
      - name: CRAWL_URL
        value: {{ include "crawlplatform.serviceUrl" . }}
      {{- include "crawlplatform.secretVariable" (list . "CRAWL_TOKEN" "CRAWL_TOKEN") | nindent 6 }}
    resources:
      requests: { cpu: 100m, memory: 128Mi }
{{- end }}

{{- if .Values.deployBuiltIn }}
{{- $pod := include "crawlplatform.builtInPod" . }}
{{- $labels := include "crawlplatform.labels" (list . "built-in") }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job's pod cannot be changed, so a different pod gets a Job with a different name.
  name: {{ include "crawlplatform.name" . }}-built-in-{{ sha256sum $pod | trunc 8 }}
  labels: {{- $labels | nindent 4 }}
spec:
  # It fails until a scheduler and a node are up.
  backoffLimit: 20
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec: {{- $pod | nindent 6 }}
{{- end }}
