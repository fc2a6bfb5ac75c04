{{- define "lobula.labels" -}}
app.kubernetes.io/name: lobula
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
