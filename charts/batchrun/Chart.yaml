apiVersion: v2
name: batchrun
description: Sharded batch jobs on Kubernetes, with exact status and reruns from Git
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
