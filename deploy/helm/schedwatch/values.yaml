# Required: the image that you built from the Dockerfile and pushed, with its tag or digest.
image: ""
imagePullSecrets: []

# A Secret with SCHEDWATCH_DATABASE_URL, SCHEDWATCH_REDIS_URL and SCHEDWATCH_SECRET_KEY. If it has SCHEDWATCH_ALERT_URLS
# or SCHEDWATCH_NOTICE_URLS, only workers get them; only web gets SCHEDWATCH_OIDC_CLIENT_SECRET.
existingSecret: schedwatch

# Where people open Schedwatch, such as https://schedwatch.example.com. Without it, use `kubectl port-forward`.
publicUrl: ""

# The text of a policy file, which is applied at each install and upgrade: --set-file policy=policy.yaml
policy: ""
# The channels that its routes name. For `pager`, the Secret needs SCHEDWATCH_CHANNEL_PAGER.
channels: []

ingress:
  enabled: false  # For the host of publicUrl.
  className: ""
  annotations: {}
  tlsSecret: ""  # Empty if the controller or a load balancer has the certificate.

# Nothing may connect to the workers or beat. Once either list has an entry, only what they name may connect to web.
# An https publicUrl needs one, since web then believes X-Forwarded-For from any private address that reaches it.
networkPolicy:
  enabled: true
  namespaces: []  # Those of your ingress controller and Prometheus, and of any pipeline that calls the Service.
  cidrs: []  # For a load balancer that connects straight to pods, or a controller on the nodes' network.

web:
  replicas: 2
  env: {}  # More settings, such as SCHEDWATCH_OIDC_ISSUER.
  resources:
    requests: {cpu: 100m, memory: 192Mi}

worker:
  replicas: 2
  env: {}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  # Secrets whose keys are kubeconfig files.
  kubeconfigSecrets: []
  # An existing ServiceAccount, for ownCluster or for a cloud's workload identity.
  serviceAccountName: ""
  # A name under which to watch the cluster that the chart runs in, as that ServiceAccount.
  ownCluster: ""

beat:
  resources:
    requests: {cpu: 20m, memory: 128Mi}
