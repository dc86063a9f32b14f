# A cluster with a public dashboard and three pools of nodes. Copy it, and change what differs.
image: registry.example.com/crawlplatform:0.2.0

ingress:
  enabled: true
  host: crawl.example.com
  tlsSecret: crawl-tls

scheduler:
  env:
    CRAWL_KEEP_ITEMS: 90d

poolDefaults:
  autoscaling: { enabled: true }

pools:
  # For jobs that name no label. One node is always there, so they start at once.
  general:
    slots: 8
    autoscaling: { minReplicas: 1, maxReplicas: 20 }

  # For jobs with labels = ["browser"]. It has no pod while there are none.
  browser:
    labels: [browser]
    slots: 2
    resources:
      requests: { cpu: "2", memory: 4Gi }

  # For jobs with labels = ["eu"]: one node that is always there, in one region.
  eu:
    labels: [eu]
    replicas: 1
    autoscaling: { enabled: false }
    nodeSelector:
      topology.kubernetes.io/region: eu-west-1
