# Prometheus rules: alerts for the metrics that `fiberhil monitor --metrics-port N` serves.
# List this file under rule_files, and name the scrape job "fiberhil".
# Check it with: promtool check rules prometheus-rules.yml

groups:
  - name: fiberhil-network
    rules:
      # The monitor has already confirmed each alarm and merged its consequences, so these need no waiting time.
      - alert: OpticalFault
        expr: fiberhil_alarm{effect="fail"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} has the fault {{ $labels.kind }}"

      - alert: OpticalCheckInDoubt
        expr: fiberhil_alarm{effect="doubt"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} cannot be judged: {{ $labels.kind }}"

      - alert: OpticalPollsLate
        expr: time() - fiberhil_last_answer_timestamp_seconds > 3 * fiberhil_interval_seconds + 600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} has not been measured for {{ $value | humanizeDuration }}"

  - name: fiberhil-monitor
    rules:
      - alert: OpticalMonitorDown
        expr: up{job="fiberhil"} == 0 or time() - fiberhil_heartbeat_timestamp_seconds > 120
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The monitor at {{ $labels.instance }} is not running, so nothing is watched"

      - alert: OpticalMonitorCannotSave
        expr: fiberhil_state_saved == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The monitor cannot write its state folder, so a restart would lose changes"

      - alert: OpticalWebhookBehind
        expr: fiberhil_webhook_waiting_posts > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} alarms have not reached the webhook"
