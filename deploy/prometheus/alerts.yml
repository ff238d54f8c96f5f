# Alert rules for Schedwatch's /metrics. Every web server reports the same fleet, so each rule folds instances into one.
groups:
  - name: schedwatch
    rules:
      - alert: SchedwatchStoppedPolling
        expr: |
          min(schedwatch_last_poll_age_seconds) > scalar(max(schedwatch_stale_after_seconds))
          or absent(schedwatch_last_poll_age_seconds)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Schedwatch stopped polling
          description: No cluster has been judged lately, or Schedwatch cannot be scraped. Nothing is tainted or cleaned up.

      - alert: SchedwatchClusterNotReady
        expr: max by (cluster) (schedwatch_cluster_state{state="not_ready"}) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }} cannot take work"

      # When polling stops every cluster is unknown, and the first rule says so once.
      - alert: SchedwatchClusterUnknown
        expr: |
          max by (cluster) (schedwatch_cluster_state{state="unknown"}) == 1
          unless on (cluster) schedwatch_cluster_removed == 1
          unless on () (min(schedwatch_last_poll_age_seconds) > scalar(max(schedwatch_stale_after_seconds)))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Schedwatch cannot see {{ $labels.cluster }}

      - alert: SchedwatchActionFailed
        expr: max by (cluster, kind) (schedwatch_cluster_actions_last_hour{outcome="failed"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} failed for {{ $labels.cluster }} in the last hour"

      - alert: SchedwatchLeftPaused
        expr: max(schedwatch_paused) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: Schedwatch's writes have been paused for four hours

      # A cluster that cannot be seen keeps its last figures, so the next three rules leave it to the rule for unknown clusters.
      - alert: SchedwatchGPUsMissing
        expr: |
          max by (cluster) (schedwatch_cluster_missing_gpus) > 0
          unless on (cluster) schedwatch_cluster_state{state="unknown"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} has lost {{ $value }} of its GPUs"

      # Waiting for quota is what a queue is for, so the stage `queued` has a rule of its own.
      - alert: SchedwatchWorkloadWaiting
        expr: |
          max by (cluster, stage) (schedwatch_cluster_oldest_wait_seconds{stage!="queued"}) > 900
          unless on (cluster) schedwatch_cluster_state{state=~"not_ready|unknown"} == 1
        labels: {severity: info}
        annotations:
          summary: A workload in {{ $labels.cluster }} has been {{ $labels.stage }} for over 15 minutes

      - alert: SchedwatchWorkloadInadmissible
        expr: |
          max by (cluster, system, queue) (schedwatch_queue_workloads{status="inadmissible"}) > 0
          unless on (cluster) schedwatch_cluster_state{state="unknown"} == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The queue {{ $labels.queue }} in {{ $labels.cluster }} holds work that it will never admit

      - alert: SchedwatchWouldNotSurviveZoneLoss
        expr: max by (cluster) (schedwatch_cluster_survives_zone_loss{answer="no"}) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.cluster }} would not survive the loss of a zone"
