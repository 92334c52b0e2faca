# All five steps together hold at most 6 connections to the ledger.
apiVersion: batchrun.dev/v1alpha1
kind: BatchLimit
metadata:
  name: ledger
spec:
  maxRunning: 6
  rate: 20/s
