# Example Prometheus alert rules for ingest; see docs/monitoring.md. They assume a scrape job named
# ingest. Fit the thresholds to your streams.
groups:
  - name: ingest
    rules:
      - alert: IngestDown
        expr: up{job="ingest"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "ingest on {{ $labels.instance }} does not answer"
          description: Read the end of its log. After exit code 3 it needs a decision, not a restart.

      - alert: IngestNotReady
        expr: ingest_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The pipeline into {{ $labels.sink }} has not started"
          description: It cannot reach its source or its sink, or waits for a first record to infer a schema from.

      - alert: IngestStalled
        expr: ingest_stalled == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Commits to {{ $labels.sink }} are not landing"
          description: The log names the service that fails. ingest goes on by itself when that is back.

      - alert: IngestFallingBehind
        expr: ingest_lag_records > 100000 and deriv(ingest_lag_records[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.sink }} is {{ $value | humanize }} records behind, and losing ground"
          description: The status page shows the slowest stage. Add cores or instances before retention removes unread records.

      - alert: IngestWatermarkStuck
        expr: changes(ingest_watermark_timestamp_seconds[15m]) == 0 and rate(ingest_decoded_rows_total[15m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Rows arrive for {{ $labels.sink }}, but no window closes"
          description: One split's event time stands still, and holds back the watermark.

      - alert: IngestRejecting
        expr: >
          rate(ingest_rejects_total[10m])
          / (rate(ingest_rejects_total[10m]) + rate(ingest_decoded_rows_total[10m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records for {{ $labels.sink }} are rejected"
          description: The status page and the rejects table give the reasons.

      - alert: IngestSlowCommits
        expr: histogram_quantile(0.9, rate(ingest_commit_duration_seconds_bucket[15m])) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Commits to {{ $labels.sink }} take {{ $value | humanizeDuration }}"
          description: Look at ingest_commit_conflicts_total, the catalog and the object store.

      - alert: IngestUpkeepFailing
        expr: increase(ingest_upkeep_failures_total[1h]) > 2
        labels: { severity: warning }
        annotations:
          summary: "The upkeep task {{ $labels.task }} keeps failing on {{ $labels.sink }}"
          description: The status page and the log give the error.

      - alert: IngestTableNeedsUpkeep
        expr: ingest_table_needs_upkeep == 1
        for: 6h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.sink }} has many small files or snapshots"
          description: Run ingest maintain on it, or run the pipeline with --maintain on.
