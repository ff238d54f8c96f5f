rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: polling stops, and the unknown clusters raise no alerts of their own
    interval: 1m
    input_series:
      - {series: 'schedwatch_last_poll_age_seconds{instance="a"}', values: 5x4 65+60x20}
      - {series: 'schedwatch_last_poll_age_seconds{instance="b"}', values: 5x4 65+60x20}
      - {series: 'schedwatch_stale_after_seconds{instance="a"}', values: 45x25}
      - {series: 'schedwatch_stale_after_seconds{instance="b"}', values: 45x25}
      - {series: 'schedwatch_cluster_state{cluster="east",state="unknown"}', values: 0x4 1x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: SchedwatchStoppedPolling}
      - eval_time: 7m
        alertname: SchedwatchStoppedPolling
        exp_alerts: &stopped
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Schedwatch stopped polling
              description: No cluster has been judged lately, or Schedwatch cannot be scraped. Nothing is tainted or cleaned up.
      - {eval_time: 20m, alertname: SchedwatchClusterUnknown}

  - name: the scrape goes away
    interval: 1m
    input_series:
      - {series: schedwatch_last_poll_age_seconds, values: 5x4 stale}
      - {series: schedwatch_stale_after_seconds, values: 45x4 stale}
    alert_rule_test:
      - {eval_time: 6m, alertname: SchedwatchStoppedPolling}
      - {eval_time: 7m, alertname: SchedwatchStoppedPolling, exp_alerts: *stopped}

  - name: polling never began
    interval: 1m
    input_series:
      - {series: schedwatch_last_poll_age_seconds, values: Inf Inf Inf}
      - {series: schedwatch_stale_after_seconds, values: 45x2}
    alert_rule_test:
      - {eval_time: 2m, alertname: SchedwatchStoppedPolling, exp_alerts: *stopped}

  - name: trouble in single clusters, while a slow policy polls on
    interval: 1m
    input_series:
      - {series: schedwatch_last_poll_age_seconds, values: 590x240}
      - {series: schedwatch_stale_after_seconds, values: 1800x240}
      - {series: schedwatch_paused, values: 1x240}
      - {series: 'schedwatch_cluster_state{cluster="east",state="not_ready",instance="a"}', values: 1x20}
      - {series: 'schedwatch_cluster_state{cluster="east",state="not_ready",instance="b"}', values: 1x20}
      - {series: 'schedwatch_cluster_state{cluster="west",state="not_ready"}', values: 0x20}
      - {series: 'schedwatch_cluster_state{cluster="west",state="unknown"}', values: 1x20}
      - {series: 'schedwatch_cluster_removed{cluster="west"}', values: 0x20}
      - {series: 'schedwatch_cluster_state{cluster="retired",state="unknown"}', values: 1x20}
      - {series: 'schedwatch_cluster_removed{cluster="retired"}', values: 1x20}
      - {series: 'schedwatch_cluster_actions_last_hour{cluster="east",kind="taint",outcome="failed"}', values: 0 1x19}
    alert_rule_test:
      - {eval_time: 10m, alertname: SchedwatchStoppedPolling}
      - {eval_time: 2m, alertname: SchedwatchClusterNotReady}
      - eval_time: 3m
        alertname: SchedwatchClusterNotReady
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east}
            exp_annotations: {summary: east cannot take work}
      - {eval_time: 9m, alertname: SchedwatchClusterUnknown}
      - eval_time: 10m
        alertname: SchedwatchClusterUnknown
        exp_alerts:
          - exp_labels: {severity: warning, cluster: west}
            exp_annotations: {summary: Schedwatch cannot see west}
      - {eval_time: 0m, alertname: SchedwatchActionFailed}
      - eval_time: 1m
        alertname: SchedwatchActionFailed
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, kind: taint}
            exp_annotations: {summary: taint failed for east in the last hour}
      - {eval_time: 239m, alertname: SchedwatchLeftPaused}
      - eval_time: 240m
        alertname: SchedwatchLeftPaused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Schedwatch's writes have been paused for four hours}

  - name: waits, queues, GPUs and zones, but not in a cluster whose figures are old
    interval: 1m
    input_series:
      - {series: 'schedwatch_cluster_state{cluster="east",state="unknown"}', values: 0x60}
      - {series: 'schedwatch_cluster_state{cluster="west",state="unknown"}', values: 1x60}
      - {series: 'schedwatch_cluster_missing_gpus{cluster="east",instance="a"}', values: 8x60}
      - {series: 'schedwatch_cluster_missing_gpus{cluster="east",instance="b"}', values: 8x60}
      - {series: 'schedwatch_cluster_missing_gpus{cluster="west"}', values: 8x60}
      - {series: 'schedwatch_cluster_oldest_wait_seconds{cluster="east",stage="not_created"}', values: 0+60x60}
      - {series: 'schedwatch_cluster_oldest_wait_seconds{cluster="east",stage="queued"}', values: 0+60x60}
      - {series: 'schedwatch_cluster_oldest_wait_seconds{cluster="west",stage="not_created"}', values: 0+60x60}
      - {series: 'schedwatch_queue_workloads{cluster="east",system="kueue",queue="a",status="inadmissible"}', values: 1x60}
      - {series: 'schedwatch_queue_workloads{cluster="east",system="kueue",queue="b",status="waiting"}', values: 9x60}
      - {series: 'schedwatch_queue_workloads{cluster="west",system="kueue",queue="a",status="inadmissible"}', values: 1x60}
      - {series: 'schedwatch_cluster_survives_zone_loss{cluster="east",answer="no"}', values: 1x60}
      - {series: 'schedwatch_cluster_survives_zone_loss{cluster="west",answer="no"}', values: 0x60}
      - {series: 'schedwatch_cluster_survives_zone_loss{cluster="west",answer="unknown"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 14m, alertname: SchedwatchGPUsMissing}
      - eval_time: 15m
        alertname: SchedwatchGPUsMissing
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations: {summary: east has lost 8 of its GPUs}
      - {eval_time: 15m, alertname: SchedwatchWorkloadWaiting}
      - eval_time: 16m
        alertname: SchedwatchWorkloadWaiting
        exp_alerts:
          - exp_labels: {severity: info, cluster: east, stage: not_created}
            exp_annotations: {summary: A workload in east has been not_created for over 15 minutes}
      - {eval_time: 14m, alertname: SchedwatchWorkloadInadmissible}
      - eval_time: 15m
        alertname: SchedwatchWorkloadInadmissible
        exp_alerts:
          - exp_labels: {severity: info, cluster: east, system: kueue, queue: a}
            exp_annotations: {summary: The queue a in east holds work that it will never admit}
      - {eval_time: 59m, alertname: SchedwatchWouldNotSurviveZoneLoss}
      - eval_time: 60m
        alertname: SchedwatchWouldNotSurviveZoneLoss
        exp_alerts:
          - exp_labels: {severity: info, cluster: east}
            exp_annotations: {summary: east would not survive the loss of a zone}
