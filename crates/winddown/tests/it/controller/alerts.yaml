# For `promtool test rules`.
rule_files: [alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      # The controller restarts after twelve hours.
      - {series: 'winddown_node_drainable{node="stuck",pod="old"}', values: 0+0x144}
      - {series: 'winddown_node_drainable{node="stuck",pod="new"}', values: _x148 0+0x160}
      - {series: 'winddown_node_drainable{node="fine"}', values: 1+0x308}
      - {series: 'winddown_node_drainable{node="lately"}', values: 1+0x200 0+0x107}
      - {series: 'winddown_node_drainable{node="young"}', values: _x200 0+0x108}
      - {series: 'winddown_findings{rule="budgets-overlap",severity="error"}', values: 1+0x20}
      - {series: winddown_controller_gate_reached, values: 1+0x5 0+0x10}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 25m
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="WinddownFoundErrors"}', value: 1}
          - {labels: '{alertname="WinddownGateUnreachable"}', value: 1}
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 23h
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="NodeUndrainable",node="stuck"}', value: 1}
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 27h
        exp_samples:
          - {labels: '{alertname="WinddownHasNoVerdicts"}', value: 1}
