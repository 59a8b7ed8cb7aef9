# Alerts about nodetriage itself. Send them to people, and not back to its webhook.
groups:
  - name: nodetriage
    rules:
      - alert: NodetriageDown
        expr: up{job="nodetriage"} == 0
        for: 5m
        annotations:
          summary: nodetriage does not answer.
      - alert: NodetriageCannotReadCluster
        expr: nodetriage_sweep_age_seconds > 900
        annotations:
          summary: "{{ $labels.cluster }} has not been swept for 15 minutes."
      - alert: NodetriagePolicyStopped
        expr: nodetriage_policy_stops > 0
        annotations:
          summary: A policy is stopped until someone starts it again.
      - alert: NodetriageChangeOverdue
        expr: nodetriage_temporary_changes_overdue > 0
        for: 1d
        annotations:
          summary: "{{ $labels.cluster }} has temporary changes that are past their review date."
      - alert: NodetriageMailStuck
        expr: nodetriage_outbox_wait_seconds > 3600
        annotations:
          summary: A mail or a webhook call has waited for an hour.
