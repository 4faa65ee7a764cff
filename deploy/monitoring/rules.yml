# Sums keep `namespace`, so that two installations on one cluster do not cover for each other.
groups:
  - name: embryostream-processes
    rules:
      - alert: EmbryostreamNotScraped
        expr: absent(up{job=~".*embryostream.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus knows of no embryostream process.
          remedy: Start the installation, and see that its scrape jobs have embryostream in their names.

      - alert: EmbryostreamProcessDown
        expr: up{job=~".*embryostream.*"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer."
          remedy: Read the last lines of its log, mend what they name, and start it again.

      # A gateway may run beside the incubator, unscraped, so one is missed only if it was seen.
      - alert: EmbryostreamRoleMissing
        expr: |
          (
            label_replace(group by (namespace) (up{job=~".*embryostream.*"}), "role", "embedder", "", "")
            or label_replace(group by (namespace) (up{job=~".*embryostream.*"}), "role", "scorer", "", "")
            or label_replace(group by (namespace) (up{job=~".*embryostream.*"}), "role", "dashboard", "", "")
          ) unless on (namespace) last_over_time(embryostream_ready{role="serve"}[7d])
            unless on (namespace, role) embryostream_ready
          or group by (namespace, role) (last_over_time(embryostream_ready{role=~"gateway|serve"}[7d]))
            unless on (namespace, role) embryostream_ready
            unless on (namespace, role)
              label_replace(embryostream_ready{role="scorer"}, "role", "serve", "", "")
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.role }} is running."
          remedy: Start one, or read its log if it exits. Frames wait meanwhile and none is lost.

      - alert: EmbryostreamUnready
        expr: embryostream_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.role }} at {{ $labels.instance }} is not ready."
          remedy: Its /readyz and its log say what it waits for, such as a folder, a disk or a server.

      - alert: EmbryostreamRestarting
        expr: changes(embryostream_process_start_time_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} keeps restarting."
          remedy: Read its log from before the last restart. If that names no error, give it more memory.

      - alert: EmbryostreamServerDown
        expr: min by (namespace, server) (embryostream_server_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.server }} server does not answer."
          remedy: Start it, and check its disk and credentials. The other processes resume by themselves.

      - alert: EmbryostreamGpuMemoryFull
        expr: embryostream_gpu_memory_used_bytes / embryostream_gpu_memory_total_bytes > 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} at {{ $labels.instance }} is almost out of memory."
          remedy: Move other programs off the card, or run fewer embedders on it.

  - name: embryostream-flow
    rules:
      # A backlog that shrinks, as after an import, needs nobody.
      - alert: EmbryostreamLagGrowing
        expr: |
          max by (namespace, topic) (embryostream_consumer_lag_messages) > 50
          and max by (namespace, topic) (embryostream_consumer_lag_messages)
            >= max by (namespace, topic) (embryostream_consumer_lag_messages offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.topic }} is not shrinking."
          remedy: Add embedders or a GPU for frames, and scorers for cycle-events.

      # It waits longer than its window, so that one slow round raises nothing.
      - alert: EmbryostreamScoresSlow
        expr: |
          histogram_quantile(0.9,
            sum by (namespace, le) (rate(embryostream_frame_to_score_seconds_bucket[30m]))) > 30
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of frames wait more than 30 s for their score.
          remedy: See in Grafana whether the time goes to the queue, a model or storage, and add capacity there.

      # A batch takes milliseconds. One that first meets its shape takes longer, but is rare.
      - alert: EmbryostreamGpuSlow
        expr: |
          histogram_quantile(0.5, sum by (namespace, instance, phase, le) (rate(
            embryostream_inference_duration_seconds_bucket{backend=~"cuda|tensorrt",phase=~"compute|transfer"}[1h]
          ))) > 0.25
        for: 65m
        labels: {severity: warning}
        annotations:
          summary: "Half of the GPU's batches at {{ $labels.instance }} spend over 0.25 s in {{ $labels.phase }}."
          remedy: See whether the card is shared, hot or throttled, and run `embryostream bench` on it.

      - alert: EmbryostreamStorageSlow
        expr: |
          histogram_quantile(0.9,
            sum by (namespace, operation, le) (rate(embryostream_storage_duration_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the archive's {{ $labels.operation }} calls take more than 1 s."
          remedy: Check the load, free space and network of the archive's disk.

      - alert: EmbryostreamInstrumentSilent
        expr: max by (namespace, instrument) (embryostream_last_frame_age_seconds) > 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Instrument {{ $labels.instrument }} has a dish in culture and has sent no frame for an hour."
          remedy: Check the incubator and its export. If the dish was taken out, finish it on the dashboard.

      # A counter is born at its first count, which increase() does not see.
      - alert: EmbryostreamDeadLetters
        expr: |
          group by (namespace, refused_by) (
            increase(embryostream_dead_letters_total[30m]) > 0
            or embryostream_dead_letters_total > 0
              unless last_over_time(embryostream_dead_letters_total[1d] offset 30m))
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.refused_by }} has refused an input."
          remedy: As an admin, open the dashboard's refused inputs, mend the cause, and retry.

      - alert: EmbryostreamAlertsUndelivered
        expr: max by (namespace, channel) (embryostream_alerts_undelivered) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Alerts about embryos are not reaching staff by {{ $labels.channel }}."
          remedy: Tell the lab to watch the dashboard, then check that channel's address and credentials.

  - name: embryostream-quality
    rules:
      - alert: EmbryostreamFramesPoor
        expr: |
          sum by (namespace) (increase(embryostream_frames_total{status=~"unusable|unfamiliar"}[1h]))
            / (sum by (namespace) (increase(embryostream_frames_total{status!="empty"}[1h])) > 20) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of frames are unusable or unfamiliar.
          remedy: Look at recent frames for focus, light and bubbles. A new instrument needs a model trained on it.

      # A few cycles say nothing about drift, and an idle scorer's gauge is only left over.
      - alert: EmbryostreamFramesDrifting
        expr: |
          embryostream_embedding_drift > 1.5
          and sum without (status) (embryostream_frames_total{status!="empty"}) > 10000
          and sum without (status) (increase(embryostream_frames_total[1h])) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Frames look unlike those that the model was trained on.
          remedy: Ask what changed in optics, dishes or export, and evaluate the model on recent cycles.

      - alert: EmbryostreamScoresDrifting
        expr: |
          abs(embryostream_score_drift) > 1
          and sum without (status) (embryostream_frames_total{status="ok"}) > 10000
          and sum without (status) (increase(embryostream_frames_total[1h])) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Scores are over one standard deviation from those in training.
          remedy: Check that records still arrive and culture is unchanged, and evaluate the model on recent cycles.
