---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: batchlimits.batchrun.dev
spec:
  group: batchrun.dev
  names:
    categories:
    - all
    kind: BatchLimit
    plural: batchlimits
    shortNames:
    - bl
    singular: batchlimit
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .spec.maxRunning
      name: Max
      type: integer
    - jsonPath: .spec.rate
      name: Rate
      type: string
    - jsonPath: .status.waitingRuns
      name: Waiting
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A limit that BatchRuns share, such as what one database can bear.
        properties:
          spec:
            description: >-
              What all the runs that name this limit may do together. Every field is
              optional, and can be edited.
            properties:
              closed:
                description: Hours in which nothing starts. What is running goes on.
                items:
                  properties:
                    days:
                      description: The days on which it begins, such as `[Mon, Tue]`. Every day by default.
                      items:
                        maxLength: 16
                        type: string
                        x-kubernetes-validations:
                        - message: write a weekday, like Mon
                          rule: >-
                            self.matches('^((?i)(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)|(mon|tues|wednes|thurs|fri|satur|sun)day)$')
                      maxItems: 7
                      type: array
                      x-kubernetes-validations:
                      - message: name a day, or remove days to mean every day
                        rule: size(self) > 0
                    from:
                      description: "`\"HH:MM\"`."
                      maxLength: 8
                      type: string
                      x-kubernetes-validations:
                      - message: write a time of day in quotes, like "08:00"
                        rule: self.matches('^(([01]?[0-9]|2[0-3]):[0-5][0-9])$')
                    until:
                      description: "`\"HH:MM\"`, up to `\"24:00\"`. One that is earlier than `from` is on the next day."
                      maxLength: 8
                      type: string
                      x-kubernetes-validations:
                      - message: write a time of day in quotes, like "08:00"
                        rule: self.matches('^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$')
                  required:
                  - from
                  - until
                  type: object
                  x-kubernetes-validations:
                  - message: "from and until are the same: for a whole day write \"00:00\" and \"24:00\""
                    rule: self.from != self.until
                maxItems: 32
                type: array
              maxRunning:
                description: Most attempts at once, hooks included. With 0 none starts.
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: set maxRunning between 0 and 1,000,000
                  rule: self >= 0 && self <= 1000000
              rate:
                description: Most starts, such as `5/s`, `30/min` or `100/h`.
                maxLength: 16
                type: string
                x-kubernetes-validations:
                - message: write a whole number and /s, /min or /h, like 5/s, up to 10000/s
                  rule: >-
                    self.matches('^(([1-9][0-9]{0,3}|10000)/s|[1-9][0-9]{0,4}/min|[1-9][0-9]{0,6}/h)$')
              timeZone:
                description: The IANA zone of `closed`, such as `Europe/London`. Required with it.
                maxLength: 64
                type: string
            type: object
            x-kubernetes-validations:
            - message: closed hours need a timeZone, such as UTC or Europe/London
              rule: "!has(self.closed) || size(self.closed) == 0 || has(self.timeZone)"
          status:
            default:
              observedGeneration: -1
            properties:
              closedUntil:
                description: When the present closed hours end.
                format: date-time
                type: string
              conditions:
                description: "`Ready` and `Stalled`."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The `metadata.generation` that this status is about.
                format: int64
                type: integer
              running:
                description: Attempts that are running under this limit.
                minimum: 0.0
                type: integer
              runs:
                description: The first 50 of the runs that use it or wait for it, highest priority first.
                items:
                  properties:
                    name:
                      description: The BatchRun.
                      type: string
                    priority:
                      description: Its `spec.priority`.
                      format: int32
                      type: integer
                    running:
                      description: Its attempts that are running.
                      minimum: 0.0
                      type: integer
                    waiting:
                      description: Its shards that could start now, but for room.
                      minimum: 0.0
                      type: integer
                  type: object
                type: array
              waitingRuns:
                description: Runs that have work and no attempt running.
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: BatchLimit
        type: object
        x-kubernetes-validations:
        - message: shorten metadata.name to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
