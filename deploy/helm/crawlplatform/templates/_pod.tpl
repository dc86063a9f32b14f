{{/* What every pod has. Takes a list: the root context, and the values of the scheduler or pool. */}}
{{- define "crawlplatform.pod" -}}
{{- $values := (first .).Values -}}
# Jobs run deployed code, which has no business with the Kubernetes API.
automountServiceAccountToken: false
# A Service called crawl-something would add variables that look like the platform's own.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  fsGroup: 10001
  seccompProfile: { type: RuntimeDefault }
{{- with $values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* What every container has. None sets `command`, which would replace the image's tini. */}}
{{- define "crawlplatform.container" -}}
image: {{ required "set image to the one that you built from deploy/docker/Dockerfile" .Values.image | quote }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
{{- end -}}

{{/* A variable from the Secret. Takes a list: the root context, the variable and the key. */}}
{{- define "crawlplatform.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: { name: {{ (first .).Values.existingSecret | quote }}, key: {{ last . }} }
{{- end -}}

{{/* The variables of an `env` in the values. Helm stores values, and `helm get` shows them. */}}
{{- define "crawlplatform.plainVariables" -}}
{{- $secret := "^CRAWL_(.*TOKEN|SECRET_KEY|(DATABASE|REDIS|ARCHIVE)_URL|ALERT_URLS|PROXIES)$|^AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN)$" -}}
{{- range $name, $value := . }}
{{- if regexMatch $secret $name }}
{{- fail (printf "%s may hold a secret, so it cannot be in env; put it in the Secret that existingSecret names" $name) }}
{{- else if eq $name "CRAWL_URL" }}
{{- fail "the chart sets CRAWL_URL, so it cannot be in env; set publicUrl instead" }}
{{- end }}
- name: {{ quote $name }}
  value: {{ quote $value }}
{{- end }}
{{- end -}}
