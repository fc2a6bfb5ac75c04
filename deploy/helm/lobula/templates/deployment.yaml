{{- if not .Values.models }}
{{- fail "name the volume that holds the models, as in --set models.persistentVolumeClaim.claimName=models" }}
{{- end }}
{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpus }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" (int .Values.gpus))) }}
{{- end }}
{{- /* A stopping pod still gets requests until every node has heard of it. */}}
{{- $noticeSeconds := 5 }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "lobula.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add .Values.loadSeconds 600 }}
  selector:
    matchLabels: {{- include "lobula.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lobula.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $noticeSeconds .Values.drainSeconds 5 }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      volumes:
        - {{ toJson (merge (dict "name" "models") .Values.models) }}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: lobula
          image: {{ required "name the image that you built from deploy/Dockerfile, with --set image=..." .Values.image | quote }}
          args:
            - --model-repository=/models
            - --device={{ if .Values.gpus }}cuda{{ else }}cpu{{ end }}
            - --exit-timeout-secs={{ int .Values.drainSeconds }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.tokenSecret }}
          env:
            - name: LOBULA_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: token}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 1
            failureThreshold: {{ int .Values.loadSeconds }}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ quote $noticeSeconds }}]}
          resources: {{ toJson $resources }}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
