from: telemetry
no-header: true
schema: >-
  ts string, device string, co string, humidity string, light string,
  lpg string, motion string, smoke string, temp string
print: true
