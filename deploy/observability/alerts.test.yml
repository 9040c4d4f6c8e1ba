# promtool test rules deploy/observability/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: silence alerts, and an empty queue does not
    interval: 1m
    input_series:
      - { series: 'machinist_queue_depth{machinist_queue="gate"}', values: 0x20 }
    alert_rule_test:
      - { alertname: MachinistSilent, eval_time: 20m }
      - alertname: MachinistSilent
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No orchestrator is reporting. }

  - name: a step that waits alerts, and an issue that waits for a slot does not
    interval: 1m
    input_series:
      - { series: 'machinist_queue_age_seconds{machinist_queue="gate"}', values: 0+60x30 }
      - { series: 'machinist_queue_age_seconds{machinist_queue="slots"}', values: 9000x30 }
    alert_rule_test:
      - { alertname: MachinistStepsWaiting, eval_time: 15m }
      - alertname: MachinistStepsWaiting
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, machinist_queue: gate }
            exp_annotations: { summary: A step has waited over 15 minutes for the gate. }

  - name: queued issues alert only once nothing is under way
    interval: 1m
    input_series:
      - { series: 'machinist_queue_depth{machinist_queue="slots"}', values: 3x40 }
      - { series: 'machinist_issues{machinist_state="building"}', values: 1x20 0x20 }
    alert_rule_test:
      - { alertname: MachinistIssuesNotStarting, eval_time: 20m }
      - alertname: MachinistIssuesNotStarting
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Issues are queued, and none is being worked on." }

  - name: one blocked issue alerts for half an hour
    interval: 1m
    input_series:
      - { series: 'machinist_outcomes_total{machinist_outcome="blocked"}', values: 0x10 1x50 }
      - { series: 'machinist_outcomes_total{machinist_outcome="needs-human"}', values: 0+1x60 }
    alert_rule_test:
      - { alertname: MachinistIssuesBlocked, eval_time: 9m }
      - alertname: MachinistIssuesBlocked
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: An issue was blocked by tooling, credentials or an outage.
      - { alertname: MachinistIssuesBlocked, eval_time: 50m }

  - name: lost attempts alert, and pauses under a rate limit do not
    interval: 1m
    input_series:
      - { series: 'machinist_steps_total{machinist_step_ending="succeeded"}', values: 0+1x60 }
      - { series: 'machinist_steps_total{machinist_step_ending="paused"}', values: 0+1x60 }
      - { series: 'machinist_steps_total{machinist_step_ending="lost"}', values: 0x30 0+2x30 }
    alert_rule_test:
      - { alertname: MachinistStepsFailing, eval_time: 30m }
      - alertname: MachinistStepsFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: Over a fifth of attempts fail or are lost. }

  - name: a quota that stays low alerts
    interval: 1m
    input_series:
      - series: 'machinist_github_quota_remaining{vcs_owner_name="acme",machinist_github_resource="core"}'
        values: 4000x15 400x15
      - series: 'machinist_github_quota_limit{vcs_owner_name="acme",machinist_github_resource="core"}'
        values: 5000x31
    alert_rule_test:
      - { alertname: MachinistGitHubQuotaLow, eval_time: 20m }
      - alertname: MachinistGitHubQuotaLow
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, vcs_owner_name: acme, machinist_github_resource: core }
            exp_annotations: { summary: Under a tenth of GitHub's core quota is left. }

  - name: a reviewer alerts once enough of its findings are refuted
    interval: 1m
    input_series:
      - series: 'machinist_findings_total{machinist_reviewer="reviewer.style",machinist_verdict="refuted"}'
        values: 0+1x60
      - series: 'machinist_findings_total{machinist_reviewer="reviewer.tests",machinist_verdict="refuted"}'
        values: 0+1x60
      - series: 'machinist_findings_total{machinist_reviewer="reviewer.tests",machinist_verdict="confirmed"}'
        values: 0+1x60
    alert_rule_test:
      - { alertname: MachinistReviewerMostlyRefuted, eval_time: 10m }
      - alertname: MachinistReviewerMostlyRefuted
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: info, machinist_reviewer: reviewer.style }
            exp_annotations:
              summary: The challenger refutes over 80% of what reviewer.style finds.
