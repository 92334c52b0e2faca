# Runs beside accrue-interest, and shares the limit with it.
apiVersion: batchrun.dev/v1alpha1
kind: BatchSchedule
metadata:
  name: mark-overdue
spec:
  cron: "30 0 * * *"
  timeZone: Asia/Shanghai
  businessDateOffset: -1
  calendar: {configMapRef: {name: bank-calendar}}
  requireSuccess: true
  finishBy: "06:00"
  dependsOn: [{schedule: close-books}]
  runTemplate:
    spec:
      limits: [ledger]
      shards:
        range: {discover: [psql, -qAt, -c, "SELECT min(id), max(id) + 1 FROM accounts"], step: 1000}
      workers: {max: 2, slots: 4}
      retry: {maxAttempts: 2, backoff: 2s}
      template:
        spec:
          containers:
            - name: task
              image: postgres:17
              command: [psql, -qAt, -v, ON_ERROR_STOP=1, -f, /sql/mark-overdue.sql, -o, $(BATCHRUN_REPORT)]
              envFrom: [{configMapRef: {name: ledger-address}}]
              volumeMounts: [{name: sql, mountPath: /sql}]
          volumes: [{name: sql, configMap: {name: end-of-day}}]
