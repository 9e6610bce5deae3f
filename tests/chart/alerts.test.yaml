# Unit tests of the chart's alerts, for `promtool test rules`. Each has series that must fire
# beside series that must not.
rule_files: [../../charts/consort-operator/files/alerts.yaml]
tests:
  - name: no leader, by the members' word or else the operator's
    interval: 1m
    input_series:
      - {series: 'consort_has_leader{namespace="n",ensemble="lost",pod="a"}', values: '0x10'}
      - {series: 'consort_has_leader{namespace="n",ensemble="split",pod="a"}', values: '0x10'}
      - {series: 'consort_has_leader{namespace="n",ensemble="split",pod="b"}', values: '1x10'}
      - {series: 'consort_ensemble_has_leader{namespace="n",ensemble="split"}', values: '0x10'}
      - {series: 'consort_ensemble_has_leader{namespace="n",ensemble="dark"}', values: '0x10'}
      - {series: 'consort_has_leader{namespace="n",ensemble="blip",pod="a"}', values: '1 1 1 1 1 0 1'}
    promql_expr_test:
      - eval_time: 5m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortNoLeader", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="lost"}', value: 1}, {labels: '{namespace="n",ensemble="dark"}', value: 1}]

  - name: quorum at risk, but not for a lone voter or a passing restart
    interval: 1m
    input_series:
      - {series: 'consort_tolerable_failures{namespace="n",ensemble="risk"}', values: '0x20'}
      - {series: 'consort_voters{namespace="n",ensemble="risk"}', values: '3x20'}
      - {series: 'consort_tolerable_failures{namespace="n",ensemble="lone"}', values: '0x20'}
      - {series: 'consort_voters{namespace="n",ensemble="lone"}', values: '1x20'}
      - {series: 'consort_tolerable_failures{namespace="n",ensemble="rolling"}', values: '1x10 0x10'}
      - {series: 'consort_voters{namespace="n",ensemble="rolling"}', values: '3x20'}
    promql_expr_test:
      - eval_time: 15m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortQuorumAtRisk", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="risk"}', value: 1}]

  - name: a member that is not serving, or cannot be scraped
    interval: 1m
    input_series:
      - {series: 'consort_serving{namespace="n",ensemble="e",pod="a",job="consort"}', values: '0x20'}
      - {series: 'up{namespace="n",ensemble="e",pod="a",job="consort"}', values: '1x20'}
      - {series: 'up{namespace="n",ensemble="e",pod="b",job="consort"}', values: '0x20'}
      - {series: 'consort_serving{namespace="n",ensemble="e",pod="c",job="consort"}', values: '1x20'}
      - {series: 'up{namespace="n",ensemble="e",pod="c",job="consort"}', values: '1x20'}
    promql_expr_test:
      - eval_time: 5m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortMemberDown", alertstate="firing"})
        exp_samples: []
      - eval_time: 15m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortMemberDown", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="e",pod="a"}', value: 1}, {labels: '{namespace="n",ensemble="e",pod="b"}', value: 1}]

  - name: repeated elections, but not one member's bad link
    interval: 1m
    input_series:
      - {series: 'consort_elections_total{namespace="n",ensemble="flapping",pod="a"}', values: '0+1x20'}
      - {series: 'consort_elections_total{namespace="n",ensemble="link",pod="a"}', values: '0+1x20'}
      - {series: 'consort_elections_total{namespace="n",ensemble="link",pod="b"}', values: '1x20'}
      - {series: 'consort_elections_total{namespace="n",ensemble="link",pod="c"}', values: '1x10 2x10'}
    promql_expr_test:
      - eval_time: 15m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortRepeatedElections", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="flapping"}', value: 1}]

  - name: a follower that is far behind, or never syncs
    interval: 1m
    input_series:
      - {series: 'consort_follower_lag_transactions{namespace="n",ensemble="e",follower="1"}', values: '20000x10'}
      - {series: 'consort_follower_synced{namespace="n",ensemble="e",follower="2"}', values: '0x10'}
      - {series: 'consort_follower_lag_transactions{namespace="n",ensemble="e",follower="3"}', values: '50x10'}
      - {series: 'consort_follower_synced{namespace="n",ensemble="e",follower="3"}', values: '1x10'}
    promql_expr_test:
      - eval_time: 8m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortMemberLagging", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="e",follower="1"}', value: 1}, {labels: '{namespace="n",ensemble="e",follower="2"}', value: 1}]

  - name: slow flushes
    interval: 1m
    input_series:
      - {series: 'consort_fsync_duration_seconds_bucket{namespace="n",ensemble="e",pod="a",le="0.01"}', values: '0+90x20'}
      - {series: 'consort_fsync_duration_seconds_bucket{namespace="n",ensemble="e",pod="a",le="1"}', values: '0+100x20'}
      - {series: 'consort_fsync_duration_seconds_bucket{namespace="n",ensemble="e",pod="a",le="+Inf"}', values: '0+100x20'}
      - {series: 'consort_fsync_duration_seconds_bucket{namespace="n",ensemble="e",pod="b",le="0.01"}', values: '0+100x20'}
      - {series: 'consort_fsync_duration_seconds_bucket{namespace="n",ensemble="e",pod="b",le="+Inf"}', values: '0+100x20'}
    promql_expr_test:
      - eval_time: 15m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortSlowFsync", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="e",pod="a"}', value: 1}]

  - name: a disk that is nearly full, or soon will be
    interval: 1m
    input_series:
      - {series: 'consort_disk_free_bytes{namespace="n",ensemble="e",pod="a"}', values: '40x60'}
      - {series: 'consort_disk_size_bytes{namespace="n",ensemble="e",pod="a"}', values: '1000x60'}
      - {series: 'consort_disk_free_bytes{namespace="n",ensemble="e",pod="b"}', values: '400-2x60'}
      - {series: 'consort_disk_size_bytes{namespace="n",ensemble="e",pod="b"}', values: '1000x60'}
      - {series: 'consort_disk_free_bytes{namespace="n",ensemble="e",pod="c"}', values: '300x60'}
      - {series: 'consort_disk_size_bytes{namespace="n",ensemble="e",pod="c"}', values: '1000x60'}
    promql_expr_test:
      - eval_time: 40m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortDiskFillingUp", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="e",pod="a"}', value: 1}, {labels: '{namespace="n",ensemble="e",pod="b"}', value: 1}]
      - eval_time: 40m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortDiskAlmostFull", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="e",pod="a"}', value: 1}]

  - name: a certificate with under a week left
    interval: 1m
    input_series:
      - {series: 'consort_certificate_expiry_timestamp_seconds{namespace="n",ensemble="e",port="client"}', values: '500000x70'}
      - {series: 'consort_certificate_expiry_timestamp_seconds{namespace="n",ensemble="e",port="peer"}', values: '700000x70'}
    promql_expr_test:
      - eval_time: 65m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortCertificateExpiring", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="e",port="client"}', value: 1}]

  - name: a stalled rollout, unless it is paused
    interval: 1m
    input_series:
      - {series: 'consort_ensemble_ready{namespace="n",ensemble="stalled"}', values: '0x40'}
      - {series: 'consort_ensemble_paused{namespace="n",ensemble="stalled"}', values: '0x40'}
      - {series: 'consort_ensemble_ready{namespace="n",ensemble="paused"}', values: '0x40'}
      - {series: 'consort_ensemble_paused{namespace="n",ensemble="paused"}', values: '1x40'}
      - {series: 'consort_ensemble_ready{namespace="n",ensemble="done"}', values: '0x20 1x20'}
    promql_expr_test:
      - eval_time: 35m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortRolloutStalled", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="stalled"}', value: 1}]

  - name: no backup for two days, but not when the schedule is new
    interval: 5m
    input_series:
      - {series: 'consort_ensemble_last_backup_timestamp_seconds{namespace="n",ensemble="old"}', values: '60x620'}
      - {series: 'consort_ensemble_last_backup_timestamp_seconds{namespace="n",ensemble="never"}', values: '0x620'}
      - {series: 'consort_ensemble_last_backup_timestamp_seconds{namespace="n",ensemble="daily"}', values: '0x288 86400x330'}
      - {series: 'consort_ensemble_last_backup_timestamp_seconds{namespace="n",ensemble="new"}', values: '_x500 0x120'}
    promql_expr_test:
      - eval_time: 50h
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortBackupOld", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="old"}', value: 1}, {labels: '{namespace="n",ensemble="never"}', value: 1}]

  - name: reconciles that keep failing, but not one that did
    interval: 1m
    input_series:
      - {series: 'consort_operator_reconcile_errors_total{}', values: '0 1x30 2+1x30'}
    promql_expr_test:
      - eval_time: 21m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortReconcilesFailing", alertstate="firing"})
        exp_samples: []
      - eval_time: 60m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortReconcilesFailing", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]

  - name: a tree that is nearly full, growing fast, or full
    interval: 1m
    input_series:
      - {series: 'consort_tree_bytes{namespace="n",ensemble="steady",pod="a"}', values: '700x60'}
      - {series: 'consort_tree_capacity_bytes{namespace="n",ensemble="steady",pod="a"}', values: '1000x60'}
      - {series: 'consort_tree_limit_bytes{namespace="n",ensemble="steady",pod="a"}', values: '1000x60'}
      - {series: 'consort_tree_bytes{namespace="n",ensemble="nearly",pod="a"}', values: '850x60'}
      - {series: 'consort_tree_capacity_bytes{namespace="n",ensemble="nearly",pod="a"}', values: '1000x60'}
      - {series: 'consort_tree_limit_bytes{namespace="n",ensemble="nearly",pod="a"}', values: '1000x60'}
      - {series: 'consort_tree_bytes{namespace="n",ensemble="growing",pod="a"}', values: '400+3x60'}
      - {series: 'consort_tree_capacity_bytes{namespace="n",ensemble="growing",pod="a"}', values: '1000x60'}
      - {series: 'consort_tree_limit_bytes{namespace="n",ensemble="growing",pod="a"}', values: '1000x60'}
      - {series: 'consort_tree_bytes{namespace="n",ensemble="full",pod="a"}', values: '1000x59 990'}
      - {series: 'consort_tree_capacity_bytes{namespace="n",ensemble="full",pod="a"}', values: '1000x60'}
      - {series: 'consort_tree_limit_bytes{namespace="n",ensemble="full",pod="a"}', values: '1000x60'}
    promql_expr_test:
      - eval_time: 60m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortTreeFillingUp", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="nearly"}', value: 1}, {labels: '{namespace="n",ensemble="growing"}', value: 1}, {labels: '{namespace="n",ensemble="full"}', value: 1}]
      - eval_time: 60m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortTreeFull", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="full"}', value: 1}]

  - name: connections shed lately
    interval: 1m
    input_series:
      - {series: 'consort_connections_shed_total{namespace="n",ensemble="lately",pod="a"}', values: '0x55 3x4'}
      - {series: 'consort_connections_shed_total{namespace="n",ensemble="long-ago",pod="a"}', values: '0x20 3x39'}
    promql_expr_test:
      - eval_time: 60m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="ConsortClientsShed", alertstate="firing"})
        exp_samples: [{labels: '{namespace="n",ensemble="lately",pod="a"}', value: 1}]
