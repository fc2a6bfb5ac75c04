# Required: where you pushed the image of deploy/Dockerfile, with its tag.
image: ""
imagePullSecrets: []

# Required: the source of the volume that holds the model repository, such as {persistentVolumeClaim: {claimName: models}}.
models: {}

# For each pod. With 0, the models run on the CPU.
gpus: 1
resources:
  requests: {cpu: "2", memory: 2Gi}
  limits: {memory: 8Gi}

# Further flags of `lobula serve`.
args: []

# A Secret whose key `token` holds the bearer token that clients must send. Without it, any client is served.
tokenSecret: ""

# How long a pod may take to load and compile its models, and to finish its requests when it is stopped.
loadSeconds: 600
drainSeconds: 30

# Unless autoscaling is enabled.
replicas: 1

# It needs the metric of deploy/prometheus-adapter.yaml.
autoscaling:
  enabled: false
  minReplicas: 1
  maxReplicas: 4
  queueMicroseconds: 10000 # The mean wait that it aims for.

serviceType: ClusterIP
runtimeClassName: ""
nodeSelector: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
