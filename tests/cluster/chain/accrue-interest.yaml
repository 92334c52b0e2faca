apiVersion: batchrun.dev/v1alpha1
kind: BatchSchedule
metadata:
  name: accrue-interest
spec:
  cron: "30 0 * * *"
  timeZone: Asia/Shanghai
  businessDateOffset: -1
  calendar: {configMapRef: {name: bank-calendar}}
  requireSuccess: true
  finishBy: "06:00"
  runTemplate:
    spec:
      shards: {buckets: 64}
      workers: {max: 2, slots: 4}
      retry: {fatalExitCodes: [3]}
      template:
        spec:
          containers:
            - name: task
              image: busybox:stable
              env: [{name: RATES, value: USD EUR}]
              command:
                - sh
                - -ec
                - |
                  case $BATCHRUN_SHARD in 17 | 42) currency=XAU ;; *) currency=USD ;; esac
                  if ! echo "$RATES" | grep -q $currency; then
                    echo "message=no rate for $currency" >>"$BATCHRUN_REPORT"
                    exit 3
                  fi
                  echo "accrued from $BATCHRUN_PREVIOUS_BUSINESS_DATE to $BATCHRUN_BUSINESS_DATE"
