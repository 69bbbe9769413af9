# Build from the repository's root: docker build -f docker/Dockerfile -t ingest .
FROM golang:1.27-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN go build -trimpath -ldflags "-s -X main.version=${VERSION}" -o /ingest ./cmd/ingest


FROM maven:3.10-eclipse-temurin-25 AS jars
ARG ICEBERG_VERSION
ARG HADOOP_VERSION
RUN for jar in "iceberg:iceberg-spark-runtime-4.1_2.13:${ICEBERG_VERSION}" "iceberg:iceberg-aws-bundle:${ICEBERG_VERSION}" \
      "hadoop:hadoop-client-api:${HADOOP_VERSION}" "hadoop:hadoop-client-runtime:${HADOOP_VERSION}"; do \
      mvn -B -q dependency:copy -DoutputDirectory=/jars "-Dartifact=org.apache.${jar}" || exit 1; \
    done


FROM python:3.14-slim-trixie AS jupyter
# Debian keeps only the newest version of a package, so a pin would soon fail.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-25-jre-headless procps curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home demo
COPY stack/requirements.txt docker/jupyter.json /etc/demo/
RUN pip install --no-cache-dir -r /etc/demo/requirements.txt
COPY --from=jars /jars /opt/iceberg
COPY --from=build /ingest /usr/local/bin/ingest
COPY --chown=1000 notebooks /home/demo/notebooks
ENV ICEBERG_JARS=/opt/iceberg
USER 1000
WORKDIR /home/demo/notebooks
CMD ["jupyter", "lab", "--config=/etc/demo/jupyter.json", "--ip=0.0.0.0"]


FROM debian:13-slim AS ingest
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home ingest
COPY --from=build /ingest /usr/local/bin/ingest
USER 1000
WORKDIR /home/ingest
ENTRYPOINT ["ingest"]
