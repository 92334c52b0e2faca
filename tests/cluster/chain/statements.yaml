apiVersion: batchrun.dev/v1alpha1
kind: BatchSchedule
metadata:
  name: statements
spec:
  cron: "30 0 * * *"
  timeZone: Asia/Shanghai
  businessDateOffset: -1
  calendar: {configMapRef: {name: bank-calendar}}
  dependsOn: [{schedule: mark-overdue}]
  finishBy: "06:00"
  runTemplate:
    spec:
      shards: {buckets: 64}
      workers: {max: 2, slots: 4}
      template:
        spec:
          containers:
            - name: task
              image: busybox:stable
              command: [sh, -c, 'echo "sent bucket $BATCHRUN_SHARD for $BATCHRUN_BUSINESS_DATE"']
