# Kafka to Iceberg on several pods. They share the topic's partitions as one consumer group and
# keep no state of their own, so scaling is `kubectl scale deployment ingest --replicas N`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest
spec:
  replicas: 3
  selector:
    matchLabels: { app: ingest }
  template:
    metadata:
      labels: { app: ingest }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      terminationGracePeriodSeconds: 60 # SIGTERM commits what was read.
      securityContext: { runAsNonRoot: true, runAsUser: 1000 }
      containers:
        - name: ingest
          image: ingest:0.1.0 # Build docker/Dockerfile and push it to your registry.
          env:
            - { name: INGEST_FROM, value: "kafka://kafka:9092/clicks" }
            - { name: INGEST_DATABASE, value: web }
            - { name: INGEST_TABLE, value: clicks }
            - { name: INGEST_URI, value: "http://catalog:8181" }
            - { name: INGEST_WAREHOUSE, value: "s3://warehouse/wh/" }
            - { name: INGEST_MEMORY, value: 512MiB }
            - { name: INGEST_HTTP, value: "0.0.0.0:8081" }
          envFrom:
            - secretRef: { name: ingest-s3 } # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION
          ports:
            - { name: http, containerPort: 8081 }
          # No liveness probe: /healthz fails in a catalog outage, which a restart does not cure.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          resources:
            requests: { cpu: "1", memory: 768Mi }
            limits: { memory: 768Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: scratch, emptyDir: {} }
      # Kubernetes would otherwise set INGEST_PORT and the like for a Service named ingest.
      enableServiceLinks: false
