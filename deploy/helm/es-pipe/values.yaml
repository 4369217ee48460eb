# pipe (es-pipe INPUT... OUTPUT), load or migrate.
command: migrate
# The command's flags and paths, one an item. Kubernetes replaces $(NAME) with that variable.
args: []

# Variables, as NAME: value. The chart keeps them in a Secret.
env: {}
# Variables from Secrets of your own, as NAME: {name: the-secret, key: the-key}.
secretEnv: {}
# Whole Secrets or ConfigMaps as variables, such as [{secretRef: {name: the-secret}}].
envFrom: []
# Files, as name: content. They appear under /config.
files: {}

# The checkpoint's URL. To keep it in your own Secret, set secretEnv.ES_PIPE_CHECKPOINT instead.
stateDatabaseAddr: ""
# A small PostgreSQL for the checkpoint, used when stateDatabaseAddr is empty.
postgresql:
  enabled: false
  image: postgres:17
  auth:
    # Generated if empty.
    postgresPassword: ""
  storage: 1Gi
  storageClass: ""

# More than 1 makes an Indexed Job, and gives each pod its --shard.
shards: 1
# How many shards run at once. All, if null.
parallelism: null
# A cron expression makes a CronJob, whose runs never overlap.
schedule: ""
timeZone: ""
# Retries, for each shard. If null: 6, or 0 where a retry could store records twice, as it can
# without a checkpoint. Exit codes 2 and 3 are never retried.
backoffLimit: null
activeDeadlineSeconds: null
ttlSecondsAfterFinished: null
# Time to drain and save after SIGTERM.
terminationGracePeriodSeconds: 60

# text or json.
logFormat: text
metrics:
  enabled: false
  port: 9090

# The volume at /work, the working folder, where rejects files go. The default goes with the pod;
# {persistentVolumeClaim: {claimName: the-claim}} keeps them.
workVolume: {}
volumes: []
volumeMounts: []

image:
  # Build the Dockerfile, push the image to your registry, and name it here.
  repository: es-pipe
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
serviceAccount:
  create: true
  annotations: {}
  name: ""

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources: {}
nodeSelector: {}
tolerations: []
affinity: {}
