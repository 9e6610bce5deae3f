# A plain Prometheus rule file. Members' series need the labels job="consort", namespace, ensemble
# and pod, which the chart's PodMonitor adds.
groups:
  - name: consort
    rules:
      - alert: ConsortNoLeader
        # The operator's word counts only when no member can be scraped.
        expr: |
          (
            max by (namespace, ensemble) (consort_has_leader)
            or max by (namespace, ensemble) (consort_ensemble_has_leader)
          ) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} has no leader and takes no writes."
          runbook: docs/operations.md#no-leader

      - alert: ConsortQuorumAtRisk
        expr: |
          min by (namespace, ensemble) (consort_tolerable_failures) == 0
          and max by (namespace, ensemble) (consort_voters) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} is one failure from losing its quorum."
          runbook: docs/operations.md#quorum-at-risk

      - alert: ConsortMemberDown
        expr: |
          min by (namespace, ensemble, pod) (consort_serving or up{job="consort"} == 0) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} is not serving clients."
          runbook: docs/operations.md#member-down

      - alert: ConsortRepeatedElections
        # The median, so that one member's bad link does not read as the ensemble's elections.
        expr: |
          quantile by (namespace, ensemble) (0.5, increase(consort_elections_total[15m])) > 4
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} held over four elections in 15 minutes."
          runbook: docs/operations.md#repeated-elections

      - alert: ConsortMemberLagging
        expr: |
          max by (namespace, ensemble, follower) (consort_follower_lag_transactions) > 10000
          or max by (namespace, ensemble, follower) (consort_follower_synced) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Member {{ $labels.follower }} of {{ $labels.namespace }}/{{ $labels.ensemble }} is far behind its leader."
          runbook: docs/operations.md#lagging-member

      - alert: ConsortSlowFsync
        expr: |
          histogram_quantile(0.99, sum by (namespace, ensemble, pod, le) (
            rate(consort_fsync_duration_seconds_bucket[5m])
          )) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the disk flushes of {{ $labels.namespace }}/{{ $labels.pod }} take over 100 ms."
          runbook: docs/operations.md#slow-disk

      - alert: ConsortDiskFillingUp
        expr: |
          max by (namespace, ensemble, pod) (
            consort_disk_free_bytes / consort_disk_size_bytes < 0.15
            or (
              consort_disk_free_bytes / consort_disk_size_bytes < 0.4
              and predict_linear(consort_disk_free_bytes[1h], 4 * 3600) < 0
            )
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.namespace }}/{{ $labels.pod }} is filling up: {{ $value | humanizePercentage }} is free."
          runbook: docs/operations.md#disk-filling-up

      - alert: ConsortDiskAlmostFull
        expr: |
          min by (namespace, ensemble, pod) (consort_disk_free_bytes / consort_disk_size_bytes) < 0.05
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.namespace }}/{{ $labels.pod }} is almost full, which will stop the member."
          runbook: docs/operations.md#disk-filling-up

      - alert: ConsortTreeFillingUp
        expr: |
          max by (namespace, ensemble) (
            consort_tree_bytes / consort_tree_capacity_bytes > 0.8
            or (
              consort_tree_bytes / consort_tree_capacity_bytes > 0.5
              and predict_linear(consort_tree_bytes[1h], 4 * 3600) > consort_tree_capacity_bytes
            )
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The tree of {{ $labels.namespace }}/{{ $labels.ensemble }} takes {{ $value | humanizePercentage }} of what its smallest member has memory for."
          runbook: docs/operations.md#tree-filling-up

      - alert: ConsortTreeFull
        # A tree at its limit dips below it with every delete.
        expr: |
          max by (namespace, ensemble) (
            max_over_time(consort_tree_bytes[2m]) / consort_tree_limit_bytes
          ) >= 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} refuses writes that grow its tree, for lack of memory."
          runbook: docs/operations.md#tree-filling-up

      - alert: ConsortClientsShed
        expr: |
          sum by (namespace, ensemble, pod) (increase(consort_connections_shed_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has closed connections that held too much memory."
          runbook: docs/operations.md#clients-shed

      - alert: ConsortCertificateExpiring
        expr: |
          min by (namespace, ensemble, port) (consort_certificate_expiry_timestamp_seconds) - time()
            < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.port }} certificate of {{ $labels.namespace }}/{{ $labels.ensemble }} expires within a week."
          runbook: docs/operations.md#expiring-certificates

      - alert: ConsortRolloutStalled
        expr: |
          max by (namespace, ensemble) (consort_ensemble_ready) == 0
          unless max by (namespace, ensemble) (consort_ensemble_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} has not matched its spec for 30 minutes."
          runbook: docs/operations.md#stalled-rollout

      - alert: ConsortBackupOld
        # The timestamp is 0 until the first success, which gets the same two days.
        expr: |
          time() - max by (namespace, ensemble) (consort_ensemble_last_backup_timestamp_seconds)
            > 2 * 86400
          and on (namespace, ensemble) consort_ensemble_last_backup_timestamp_seconds offset 2d
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} has had no backup for two days."
          runbook: docs/operations.md#old-backup

      - alert: ConsortReconcilesFailing
        expr: |
          sum(rate(consort_operator_reconcile_errors_total[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The Consort operator keeps failing to reconcile."
          runbook: docs/operations.md#failing-reconciles
