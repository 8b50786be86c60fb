groups:
  - name: fcgilimit
    rules:
      - alert: FcgilimitStoreFailing
        expr: fcgilimit_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.store }} store is failing, so on_error applies. See: fcgilimit status"

      - alert: FcgilimitRefusingMuch
        expr: >
          sum without (outcome) (rate(fcgilimit_requests_total{outcome="refused"}[15m]))
          / sum without (outcome) (rate(fcgilimit_requests_total[15m])) > 0.3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Limit {{ $labels.limit }} refuses over 30% of its requests. See: fcgilimit top"

      - alert: FcgilimitSlowDecisions
        expr: histogram_quantile(0.99, rate(fcgilimit_decision_seconds_bucket[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One decision in a hundred takes over 50 ms. Is the store's disk busy?"
