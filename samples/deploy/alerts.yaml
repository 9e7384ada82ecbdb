# Every replica reports the broker's figures, so those are taken with max and never with sum.
groups:
  - name: mailroom
    rules:
      - alert: MailroomBrokerDown
        expr: mailroom_broker_up == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its broker"

      - alert: MailroomComponentDown
        expr: mailroom_component_up == 0 unless ignoring (component) mailroom_broker_up == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.component }} is down on {{ $labels.instance }}"

      - alert: MailroomGroupBehind
        expr: >
          max by (job, destination, group) (mailroom_oldest_message_age_seconds) > 300
          unless max by (job, destination, group) (mailroom_group_paused) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.destination }}/{{ $labels.group }} is over 5 minutes behind"

      - alert: MailroomGroupLeftPaused
        expr: max by (job, destination, group) (mailroom_group_paused) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.destination }}/{{ $labels.group }} has been paused for an hour"

      - alert: MailroomHandlersFailing
        expr: >
          sum by (job, destination, group)
            (rate(mailroom_messages_retried_total[5m]) + rate(mailroom_messages_dead_total[5m]))
          > 0.1 * sum by (job, destination, group) (rate(mailroom_messages_handled_total[5m]))
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.destination }}/{{ $labels.group }} fails once for every 10 handled"

      - alert: MailroomDeadLetters
        expr: max by (job, destination) (mailroom_dead_letters) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.destination }} has {{ $value }} dead letters"

      - alert: MailroomUnsentMessages
        expr: mailroom_unsent_oldest_age_seconds > 120
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "The {{ $labels.kind }} of {{ $labels.instance }} is not reaching the broker"

      - alert: MailroomScheduleOverdue
        expr: time() - max by (job, schedule) (mailroom_schedule_next_timestamp_seconds) > 600
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The schedule {{ $labels.schedule }} is overdue"
