{{/* The start of every object's name. KEDA adds to a pool's name, which must stay within 63. */}}
{{- define "crawlplatform.name" -}}
{{- if gt (len .Release.Name) 30 -}}
{{- fail "the release's name is too long; use up to 30 characters" -}}
{{- end -}}
{{- .Release.Name -}}
{{- end -}}

{{/* Takes a list: the root context and the component. A Deployment's selector can never change. */}}
{{- define "crawlplatform.labels" -}}
app.kubernetes.io/name: crawlplatform
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* The Service's address. It includes the namespace, because KEDA calls it from another one. */}}
{{- define "crawlplatform.serviceUrl" -}}
http://{{ include "crawlplatform.name" . }}-scheduler.{{ .Release.Namespace }}.svc:6800
{{- end -}}

{{- define "crawlplatform.publicUrl" -}}
{{- if .Values.publicUrl -}}
{{ .Values.publicUrl }}
{{- else if .Values.ingress.enabled -}}
https://{{ .Values.ingress.host }}
{{- else -}}
http://127.0.0.1:6800
{{- end -}}
{{- end -}}
