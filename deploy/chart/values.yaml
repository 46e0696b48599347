# Build it from the Dockerfile, and push it to where the cluster can pull it.
image: binferry:latest
# One has the state, and the others wait for it.
replicas: 2
# A Secret whose keys are settings. It must have STATE_URL.
secret: binferry
# Settings that are no secrets.
settings: {}
resources:
  requests:
    cpu: 100m
    memory: 128Mi
