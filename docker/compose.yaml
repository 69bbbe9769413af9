# The demo: see docs/demo.md. Versions, ports and credentials are in .env.
name: ingest-demo

x-aws: &aws
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY}
  AWS_REGION: ${S3_REGION}
  AWS_EC2_METADATA_DISABLED: "true"

x-lake: &lake
  <<: *aws
  INGEST_URI: http://catalog:8181
  INGEST_WAREHOUSE: s3://${S3_BUCKET}/wh/
  INGEST_S3_ENDPOINT: http://minio:9000

x-ingest: &ingest
  build: { context: .., dockerfile: docker/Dockerfile, target: ingest }
  restart: on-failure
  volumes: ["./jobs:/jobs:ro"]

x-probe: &probe
  interval: 5s
  timeout: 20s
  retries: 24

services:
  minio:
    build:
      context: .
      dockerfile: minio.Dockerfile
      args: { MINIO_VERSION: "${MINIO_VERSION}" }
    environment:
      MINIO_ROOT_USER: ${S3_ACCESS_KEY}
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY}
      MINIO_REGION: ${S3_REGION}
      MINIO_UPDATE: "off"
      BUCKET: ${S3_BUCKET}
    ports: ["127.0.0.1:${MINIO_PORT}:9000", "127.0.0.1:${MINIO_CONSOLE_PORT}:9001"]
    volumes: ["minio:/home/mambauser/data"]
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, "http://localhost:9000/minio/health/cluster"]

  catalog:
    image: apache/iceberg-rest-fixture:${REST_CATALOG_VERSION}
    environment:
      <<: *aws
      CATALOG_URI: jdbc:sqlite:/home/iceberg/catalog.db
      CATALOG_CLIENTS: "1"
      CATALOG_WAREHOUSE: s3://${S3_BUCKET}/wh/
      CATALOG_IO__IMPL: org.apache.iceberg.aws.s3.S3FileIO
      CATALOG_S3_ENDPOINT: http://minio:9000
      CATALOG_S3_PATH__STYLE__ACCESS: "true"
    ports: ["127.0.0.1:${CATALOG_PORT}:8181"]
    volumes: ["catalog:/home/iceberg"]
    depends_on:
      minio: { condition: service_healthy }
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, "http://localhost:8181/v1/config"]

  ingest:
    <<: *ingest
    command: [--database, lor, --table, character_sightings, --http, "0.0.0.0:8081"]
    environment: *lake
    ports: ["127.0.0.1:${STATUS_PORT}:8081"]
    depends_on:
      catalog: { condition: service_healthy }
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, "http://localhost:8081/healthz"]

  jupyter:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: jupyter
      args: { ICEBERG_VERSION: "${ICEBERG_VERSION}", HADOOP_VERSION: "${HADOOP_VERSION}" }
    environment: *lake
    ports: ["127.0.0.1:${JUPYTER_PORT}:8888"]
    volumes: ["notebooks:/home/demo/notebooks"]
    depends_on:
      catalog: { condition: service_healthy }
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, "http://localhost:8888/api"]

  kafka:
    profiles: [kafka]
    image: apache/kafka:${KAFKA_VERSION}
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:${KAFKA_PORT}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *probe
      interval: 15s
      test: >-
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic sensors --partitions 1

  sensor-readings:
    <<: *ingest
    profiles: [kafka]
    command: [--config, /jobs/sensor-readings.yaml]
    environment: { KAFKA_BROKERS: "kafka:19092" }
    depends_on:
      kafka: { condition: service_healthy }

  sensor-windows:
    <<: *ingest
    profiles: [kafka]
    command: [--config, /jobs/sensor-windows.yaml]
    environment: { <<: *lake, KAFKA_BROKERS: "kafka:19092" }
    depends_on:
      kafka: { condition: service_healthy }
      catalog: { condition: service_healthy }

volumes:
  minio:
  catalog:
  kafka:
  notebooks:
