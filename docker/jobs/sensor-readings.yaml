# Fake sensors that report to Kafka, fifty times a second.
to: kafka://${KAFKA_BROKERS}/sensors
event-interval: 20
checkpoint: 1s
field:
  - sensor=safecolor
  - lat=latitude
  - long=longitude
  - ok=bool
