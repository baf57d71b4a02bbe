# Both read the Secret `firstfault`, which needs the keys slack-webhook, redis and token.
apiVersion: apps/v1
kind: Deployment
metadata: {name: alert-and-serve, namespace: firstfault}
spec:
  replicas: 1
  strategy: {type: Recreate} # two at once would each send the same alert
  selector: {matchLabels: {app: firstfault-alert-and-serve}}
  template:
    metadata: {labels: {app: firstfault-alert-and-serve}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: alert
          image: firstfault:latest
          command: [firstfault, alert, --slack-webhook-file, /secrets/slack-webhook]
          env: &settings
            - {name: FIRSTFAULT_BROKERS, value: "kafka:9092"}
            - {name: FIRSTFAULT_REDIS_FILE, value: /secrets/redis}
            - {name: FIRSTFAULT_SCHEDULER, value: kubernetes}
            - {name: XDG_CACHE_HOME, value: /tmp}
          securityContext: &confined {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: &mounts [{name: scratch, mountPath: /tmp}, {name: secrets, mountPath: /secrets}]
        - name: serve
          image: firstfault:latest
          command: [firstfault, serve, --bind, 0.0.0.0, --token-file, /secrets/token]
          env: *settings
          ports: [{name: web, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: web}, timeoutSeconds: 10}
          securityContext: *confined
          volumeMounts: *mounts
      volumes: [{name: scratch, emptyDir: {}}, {name: secrets, secret: {secretName: firstfault}}]
