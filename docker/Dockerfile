# Build from the repository's root: docker build -f docker/Dockerfile -t ingest .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN go build -trimpath -ldflags "-s -X main.version=${VERSION}" -o /ingest ./cmd/ingest


FROM maven:3.9.11-eclipse-temurin-17 AS jars
ARG ICEBERG_VERSION
RUN for part in spark-runtime-4.1_2.13 aws-bundle; do \
      mvn -B -q dependency:copy -DoutputDirectory=/jars \
        "-Dartifact=org.apache.iceberg:iceberg-${part}:${ICEBERG_VERSION}" || exit 1; \
    done


FROM python:3.11-slim-bookworm AS jupyter
# Debian keeps only the newest version of a package, so a pin would soon fail.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps curl \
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


FROM debian:12.12-slim AS ingest
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home ingest
COPY --from=build /ingest /usr/local/bin/ingest
USER 1000
WORKDIR /home/ingest
ENTRYPOINT ["ingest"]
