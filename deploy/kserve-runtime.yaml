apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: lobula
spec:
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  # None is selected automatically: an InferenceService asks for `runtime: lobula`.
  supportedModelFormats:
    - {name: onnx, version: "1"}
    - {name: triton, version: "2"}
    - {name: lobula, version: "1"}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: lobula:0.1.0 # Name the place that you pushed it to.
      args:
        - --model-repository=/mnt/models
        - --http-port=8080
        - --grpc-port=9000
        - --exit-on-error=true # A revision whose model cannot load must not take over the traffic.
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {memory: 4Gi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
