# Prometheus rules. docs/observability.md says what to do about each; alerts.test.yml tests them.
# Gauges are taken by `max`, because a replica that has handed over still shows for some minutes.
groups:
  - name: machinist
    rules:
      - alert: MachinistSilent
        expr: absent(machinist_queue_depth)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No orchestrator is reporting.

      - alert: MachinistStepsWaiting
        expr: max by (machinist_queue) (machinist_queue_age_seconds{machinist_queue!="slots"}) > 900
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A step has waited over 15 minutes for the {{ $labels.machinist_queue }}.

      - alert: MachinistIssuesNotStarting
        expr: |
          max(machinist_queue_depth{machinist_queue="slots"}) > 0
          and sum(machinist_issues{machinist_state=~"planning|building|verifying"}) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Issues are queued, and none is being worked on.

      - alert: MachinistIssuesBlocked
        expr: sum(increase(machinist_outcomes_total{machinist_outcome="blocked"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: An issue was blocked by tooling, credentials or an outage.

      - alert: MachinistStepsFailing
        expr: |
          sum(increase(machinist_steps_total{machinist_step_ending=~"failed|lost"}[30m])) >= 5
          and sum(increase(machinist_steps_total{machinist_step_ending=~"failed|lost"}[30m]))
            / sum(increase(machinist_steps_total[30m])) > 0.2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over a fifth of attempts fail or are lost.

      - alert: MachinistGitHubQuotaLow
        expr: |
          min by (vcs_owner_name, machinist_github_resource)
            (machinist_github_quota_remaining / machinist_github_quota_limit) < 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Under a tenth of GitHub's {{ $labels.machinist_github_resource }} quota is left.

      - alert: MachinistReviewerMostlyRefuted
        expr: |
          sum by (machinist_reviewer) (increase(machinist_findings_total[1d])) >= 20
          and sum by (machinist_reviewer) (increase(machinist_findings_total{machinist_verdict="refuted"}[1d]))
            / sum by (machinist_reviewer) (increase(machinist_findings_total[1d])) > 0.8
        labels: { severity: info }
        annotations:
          summary: The challenger refutes over 80% of what {{ $labels.machinist_reviewer }} finds.
