# For `promtool test rules`.
rule_files: [../../samples/deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: an outage pages once, and not for each of its connections
    interval: 1m
    input_series:
      - {series: 'mailroom_broker_up{instance="a"}', values: 0x20}
      - {series: 'mailroom_component_up{instance="a",component="connections/admin"}', values: 0x20}
      - {series: 'mailroom_broker_up{instance="b"}', values: 1x20}
      - {series: 'mailroom_component_up{instance="b",component="connections/kv"}', values: 0x20}
      - {series: 'mailroom_unsent_oldest_age_seconds{instance="a",kind="spool"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: MailroomBrokerDown, eval_time: 1m, exp_alerts: []}
      - alertname: MailroomBrokerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations: {summary: a cannot reach its broker}
      - alertname: MailroomComponentDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page, instance: b, component: connections/kv}
            exp_annotations: {summary: connections/kv is down on b}
      - alertname: MailroomUnsentMessages
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page, instance: a, kind: spool}
            exp_annotations: {summary: The spool of a is not reaching the broker}

  - name: replicas give one alert, and a paused group is not behind
    interval: 1m
    input_series:
      - series: mailroom_oldest_message_age_seconds{instance="a",destination="q",group="slow"}
        values: 0+60x70
      - series: mailroom_oldest_message_age_seconds{instance="b",destination="q",group="slow"}
        values: 0+60x70
      - series: mailroom_oldest_message_age_seconds{instance="a",destination="q",group="held"}
        values: 0+60x70
      - {series: 'mailroom_group_paused{instance="a",destination="q",group="held"}', values: 1x70}
      - {series: 'mailroom_dead_letters{instance="a",destination="q"}', values: 3x70}
      - {series: 'mailroom_dead_letters{instance="b",destination="q"}', values: 3x70}
    alert_rule_test:
      - alertname: MailroomGroupBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page, destination: q, group: slow}
            exp_annotations: {summary: q/slow is over 5 minutes behind}
      - alertname: MailroomGroupLeftPaused
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: ticket, destination: q, group: held}
            exp_annotations: {summary: q/held has been paused for an hour}
      - alertname: MailroomDeadLetters
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, destination: q}
            exp_annotations: {summary: q has 3 dead letters}

  - name: failures count against what is handled, and a schedule against the clock
    interval: 1m
    input_series:
      - {series: 'mailroom_messages_handled_total{destination="q",group="bad"}', values: 0x30}
      - {series: 'mailroom_messages_retried_total{destination="q",group="bad"}', values: 0+5x30}
      - {series: 'mailroom_messages_dead_total{destination="q",group="bad"}', values: 0x30}
      - {series: 'mailroom_messages_handled_total{destination="q",group="ok"}', values: 0+900x30}
      - {series: 'mailroom_messages_retried_total{destination="q",group="ok"}', values: 0+5x30}
      - {series: 'mailroom_messages_dead_total{destination="q",group="ok"}', values: 0x30}
      - {series: 'mailroom_schedule_next_timestamp_seconds{schedule="stuck"}', values: 60x30}
      - {series: 'mailroom_schedule_next_timestamp_seconds{schedule="fine"}', values: 60+60x30}
    alert_rule_test:
      - alertname: MailroomHandlersFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, destination: q, group: bad}
            exp_annotations: {summary: q/bad fails once for every 10 handled}
      - alertname: MailroomScheduleOverdue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, schedule: stuck}
            exp_annotations: {summary: The schedule stuck is overdue}
