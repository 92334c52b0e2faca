# Fails unless the statements show all the interest that was accrued.
apiVersion: batchrun.dev/v1alpha1
kind: BatchSchedule
metadata:
  name: reconcile
spec:
  cron: "30 0 * * *"
  timeZone: Asia/Shanghai
  businessDateOffset: -1
  calendar: {configMapRef: {name: bank-calendar}}
  requireSuccess: true
  finishBy: "06:00"
  dependsOn: [{schedule: accrue-interest}, {schedule: statements}]
  runTemplate:
    spec:
      limits: [ledger]
      workers: {max: 1}
      retry: {maxAttempts: 2, backoff: 2s}
      template:
        spec:
          containers:
            - name: task
              image: postgres:17
              command: [psql, -qAt, -v, ON_ERROR_STOP=1, -f, /sql/reconcile.sql, -o, $(BATCHRUN_REPORT)]
              envFrom: [{configMapRef: {name: ledger-address}}]
              volumeMounts: [{name: sql, mountPath: /sql}]
          volumes: [{name: sql, configMap: {name: end-of-day}}]
