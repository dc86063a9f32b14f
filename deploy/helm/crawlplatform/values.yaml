# docs/guides/run-on-kubernetes.md explains these values. Never put a password or a token here.

# Required: the image that you built from deploy/docker/Dockerfile, with its tag or digest.
image: ""
imagePullSecrets: []

# The name of a Secret in the release's namespace. It must have the keys CRAWL_DATABASE_URL,
# CRAWL_REDIS_URL, CRAWL_ARCHIVE_URL, CRAWL_SECRET_KEY, CRAWL_TOKEN, CRAWL_NODE_TOKEN and
# CRAWL_READ_TOKEN. The schedulers also get its other keys as variables, such as CRAWL_ALERT_URLS.
existingSecret: crawlplatform

# An existing service account for schedulers and nodes, such as one that has a role for S3.
serviceAccountName: ""

# The address that links in alerts use. The default is that of the Ingress, or of a port-forward.
publicUrl: ""

# Runs `crawlctl deploy --built-in` in a Job, once for each image.
deployBuiltIn: true

scheduler:
  replicas: 2
  # Variables that are not secret, such as CRAWL_KEEP_ITEMS: 90d.
  env: {}
  resources:
    requests: { cpu: 250m, memory: 512Mi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # The Secret with the host's certificate. Leave it empty if TLS ends in front of the controller.
  tlsSecret: ""
  annotations: {}

# Each pool is a Deployment of nodes, and may override anything in poolDefaults.
pools:
  general: {}

poolDefaults:
  # The nodes' labels. A job that names labels runs only on a node that has them all.
  labels: []
  slots: 4
  # Ignored when autoscaling is enabled.
  replicas: 2
  # How long the attempts of a pod that is being removed may go on.
  drainSeconds: 600
  # Needs KEDA.
  autoscaling:
    enabled: false
    minReplicas: 0
    maxReplicas: 10
    # How long the pool must have had more nodes than it needs before it shrinks.
    cooldownSeconds: 300
  env: {}
  # There is no memory limit, because going over it would kill all of a node's jobs. The node
  # enforces each job's own limit.
  resources:
    requests: { cpu: "1", memory: 2Gi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
