groups:
  - name: winddown
    rules:
      # Over time, so that a restart of the controller does not begin the day again.
      - alert: NodeUndrainable
        expr: >-
          max by (node) (max_over_time(winddown_node_drainable[1d])) == 0
          and on (node) winddown_node_drainable
          and on (node) last_over_time(winddown_node_drainable[1h] offset 1d)
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has been undrainable for a day
          description: "`winddown plan drain {{ $labels.node }}` shows which pods block it, and what to change."
      - alert: WinddownFoundErrors
        expr: max by (rule) (winddown_findings{severity="error"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The cluster has faults under the rule {{ $labels.rule }}
          description: "`winddown check --select {{ $labels.rule }}` shows them."
      - alert: WinddownGateUnreachable
        expr: max(winddown_controller_gate_reached) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Evictions pass without winddown's order
          description: The API server does not reach the controller's webhook.
      - alert: WinddownHasNoVerdicts
        expr: absent(winddown_node_drainable)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No node has a verdict
          description: The controller is down, is not scraped, or may not list pods, nodes, workloads and budgets.
